"""A word's profile as a draft entry, in Markdown, HTML or JSON. Stored text stays text."""

from __future__ import annotations

import base64
import html
import io
import json
import os
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sensebase.analysis.lexicography.examples import Example
from sensebase.analysis.lexicography.profile import Profile
from sensebase.errors import check_choice
from sensebase.messages import Message, printable
from sensebase.output.figures import write_figure
from sensebase.output.result import Result
from sensebase.output.timeline import draw_timelines
from sensebase.store.files.destinations import checked_destination, replacing

_STYLE = """
body { max-width: 46rem; margin: 2rem auto; padding: 0 1rem; color: #1a2430; background: white;
       font: 17px/1.5 Georgia, "Noto Serif", serif; }
h2 { margin: 1.6em 0 0; font-size: 1.15em; } p, ul { margin: 0.4em 0; } img { max-width: 100%; }
.small, table { color: #5d6b7a; font: 0.82em/1.5 system-ui, sans-serif; }
th, td { padding: 1px 12px 1px 0; text-align: end; font-variant-numeric: tabular-nums; }
"""
_LISTS = {"collocates": "Collocates", "alike": "Used like"}


@dataclass(frozen=True, repr=False)
class Entry(Profile, Result):
    """A row per sense. A notebook shows the entry, and `render` gives it as text."""

    def render(self, extension: str) -> str:
        """As the file of that ending has it: ".md", ".html" or ".json"."""
        check_choice("extension", extension, _FORMATS)
        return _FORMATS[extension](self)

    def _repr_html_(self) -> str:
        return "\n".join(_html_body(self))

    @property
    def lemma(self) -> str:
        return str(self[0]["lemma"])

    @property
    def remarks(self) -> list[str]:
        """The notes, each up to the sentence that advises an option, which no reader can use."""
        cut = []
        for first, *advice in (Message(note).parts for note in self.notes):
            text = first if isinstance(first, str) else ""
            cut.append("".join(text.rpartition(". ")[:2]).strip() if advice else text)
        return [*filter(None, cut), f"Drafted from {self[0]['model']}, layer {self[0]['layer']}."]

    def timeline_rows(self) -> Iterator[list[str]]:
        """A heading, and then each period's uses and its senses' shares."""
        yield [str(self.by), "uses", *self["sense"]]
        counts = list(map(dict, self["timeline"]))
        for period in self.periods:
            total = sum(own[period] for own in counts)
            yield [period, f"{total:,}", *(f"{own[period] / total:.0%}" for own in counts)]


def check_entry_path(path: str | os.PathLike[str]) -> Path:
    return checked_destination(path, _FORMATS)


def write_entry(entry: Entry, path: Path) -> None:
    text = entry.render(path.suffix.lower())
    with replacing(path) as temporary:
        temporary.write_text(text, encoding="utf-8", newline="\n")


def _json(entry: Entry) -> str:
    senses: list[dict[str, Any]] = [
        {name: row[name] for name in ("sense", "gloss", "n", "guessed", "share", *_LISTS)}
        | {"examples": [example._asdict() for example in own], "timeline": dict(row["timeline"])}
        for row, own in zip(entry, entry.examples, strict=True)
    ]
    document = {
        "lemma": entry.lemma,
        "n": sum(entry["n"]),
        "senses": senses,
        "timeline": entry.by and {"by": entry.by, "periods": entry.periods},
        "model": entry[0]["model"],
        "layer": entry[0]["layer"],
        "notes": entry.remarks,
    }
    return json.dumps(document, ensure_ascii=False, indent=2) + "\n"


def _amount(row: dict[str, Any]) -> str:
    guessed = f", {row['guessed']:,} of them guessed" if row["guessed"] else ""
    return f"{row['share']:.0%}: {row['n']:,} use{'s' * (row['n'] != 1)}{guessed}"


def _emphasised(example: Example, escape: Callable[[str], str], tags: Sequence[str]) -> str:
    _, text, start, end, guessed = example
    line = escape(text[:start]) + escape(text[start:end]).join(tags) + escape(text[end:])
    return line + " (guessed)" * guessed


def _in_markdown(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|#&~$]", r"\\\g<0>", printable(text))


def _as_prose(line: str) -> str:
    """At the start of a line, these would open a list or a rule."""
    return re.sub(r"^(\s*\d*)([-+.)=])", r"\1\\\2", line)


def _markdown(entry: Entry) -> str:
    plain = _in_markdown
    blocks = [f"# {plain(entry.lemma)}"]
    for number, (row, examples) in enumerate(zip(entry, entry.examples, strict=True), 1):
        gloss = _as_prose(plain(row["gloss"] or ""))
        blocks += [f"## {number}. {plain(row['sense'])}", gloss, _amount(row)]
        lines = (_as_prose(_emphasised(example, plain, ["**", "**"])) for example in examples)
        blocks.append("\n".join(f"- {line}" for line in lines))
        blocks += [f"{name}: {plain(', '.join(row[k]))}" for k, name in _LISTS.items() if row[k]]
    if entry.by is not None:
        heading, *rows = (
            "| " + " | ".join(map(plain, row)) + " |" for row in entry.timeline_rows()
        )
        rule = "|---" + "|--:" * (len(entry) + 1) + "|"
        blocks += ["## Timeline", "\n".join([heading, rule, *rows])]
    blocks += ["---", *map(plain, entry.remarks)]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _html(entry: Entry) -> str:
    """One file, with its picture inside and no script."""
    head = [
        '<!doctype html>\n<meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"<title>{html.escape(entry.lemma)}</title>\n<style>{_STYLE}</style>",
    ]
    return "\n".join([*head, *_html_body(entry)]) + "\n"


def _html_body(entry: Entry) -> Iterator[str]:
    plain = html.escape
    yield f'<h1 dir="auto">{plain(entry.lemma)}</h1>'
    for number, (row, examples) in enumerate(zip(entry, entry.examples, strict=True), 1):
        yield f"<h2>{number}. <bdi>{plain(row['sense'])}</bdi></h2>"
        if row["gloss"]:
            yield f'<p dir="auto">{plain(row["gloss"])}</p>'
        yield f'<p class="small">{_amount(row)}</p>'
        items = (_emphasised(example, plain, ["<b>", "</b>"]) for example in examples)
        yield "<ul>" + "".join(f'<li dir="auto">{item}</li>' for item in items) + "</ul>"
        for key, name in _LISTS.items():
            if row[key]:
                yield f'<p><span class="small">{name}</span> {plain(", ".join(row[key]))}</p>'
    if entry.by is not None:
        counts = dict(zip(entry["sense"], map(dict, entry["timeline"]), strict=True))
        image = io.BytesIO()
        write_figure(draw_timelines({"": counts}, entry.by), image, ".png")
        source = "data:image/png;base64," + base64.b64encode(image.getvalue()).decode()
        yield f'<h2>Timeline</h2>\n<img src="{source}" alt="The shares in the table">\n<table>'
        for place, cells in enumerate(entry.timeline_rows()):
            tag = "td" if place else "th"
            yield "<tr>" + "".join(f"<{tag}>{plain(cell)}</{tag}>" for cell in cells) + "</tr>"
        yield "</table>"
    yield "<hr>"
    yield from (f'<p class="small">{plain(remark)}</p>' for remark in entry.remarks)


_FORMATS: dict[str, Callable[[Entry], str]] = {".md": _markdown, ".html": _html, ".json": _json}
