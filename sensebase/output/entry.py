"""A word's profile as a draft entry, in Markdown, HTML or JSON. Stored text stays text."""

import html
import json
import os
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from markdown_it import MarkdownIt

from sensebase.analysis.lexicography.examples import Example
from sensebase.analysis.lexicography.profile import Profile, Sense
from sensebase.analysis.lexicography.shares import Share
from sensebase.errors import check_choice
from sensebase.messages import Message, printable
from sensebase.output.figures import data_address
from sensebase.output.result import Result
from sensebase.output.timeline import Timeline, draw_timelines
from sensebase.store.files.destinations import checked_destination, replacing

# `plaintext` gives each line the direction of its own script.
_HEAD = """<!doctype html>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<style>
body { max-width: 46rem; margin: 2rem auto; padding: 0 1rem; color: #1a2430; background: white;
       font: 17px/1.5 Georgia, "Noto Serif", serif; }
h1, h2, p, li { unicode-bidi: plaintext; }
h2 { margin: 1.6em 0 0; font-size: 1.15em; } p, ul { margin: 0.4em 0; } img { max-width: 100%; }
h2 + p, hr ~ p, small, table { color: #5d6b7a; font: 0.82em/1.5 system-ui, sans-serif; }
th, td { padding: 2px 12px 2px 0; text-align: start; vertical-align: top; }
cite { color: #5d6b7a; font-size: 0.88em; font-style: normal; }
</style>
"""


@dataclass(frozen=True, repr=False)
class Entry(Profile, Result):
    """A row per sense. A notebook shows the entry, and `render` gives it as text."""

    def render(self, extension: str) -> str:
        """As the file of that ending has it: ".md", ".html" or ".json"."""
        check_choice("extension", extension, _FORMATS)
        return _FORMATS[extension](self)

    def __getitem__(self, key: int | slice | str) -> Any:
        part = super().__getitem__(key)
        if not isinstance(key, slice):
            return part
        # Without a sense there is no entry, only an empty table.
        return replace(part, senses=self.senses[key]) if len(part) else Result.of(part)

    def _repr_html_(self) -> str:
        return str(MarkdownIt().enable("table").render(_markdown(self, for_html=True)))

    @property
    def remarks(self) -> list[str]:
        """The notes, each up to the sentence that advises an option, which no reader can use."""
        cut = []
        for first, *advice in (Message(note).parts for note in self.notes):
            text = first if isinstance(first, str) else ""
            cut.append("".join(text.rpartition(". ")[:2]).strip() if advice else text)
        return [*filter(None, cut), f"Drafted from {self[0]['model']}, layer {self[0]['layer']}."]


def check_entry_path(path: str | os.PathLike[str]) -> Path:
    return checked_destination(path, _FORMATS)


def write_entry(entry: Entry, path: Path) -> None:
    text = entry.render(path.suffix.lower())
    with replacing(path) as temporary:
        temporary.write_text(text, encoding="utf-8", newline="\n")


def sense_as_json(sense: Sense) -> dict[str, Any]:
    def counted(share: Share) -> dict[str, Any]:
        return share._asdict() | {"interval": share.interval, "in_words": str(share)}

    def quoted(use: Example) -> dict[str, Any]:
        source, date, *_ = use.citation
        return use._asdict() | {"citation": str(use.citation), "source": source, "date": date}

    return {
        "sense": sense.name,
        "heading": sense.heading,
        "gloss": sense.gloss,
        "share": sense.share.n / sense.share.total,
        **counted(sense.share),
        "collocates": sense.collocates,
        "alike": sense.alike,
        "examples": list(map(quoted, sense.examples)),
        "attestations": {end: quoted(use) for end, use in sense.attestations.items()},
        "timeline": {period: share.n for period, share in sense.timeline.items()},
        "shares": {period: counted(share) for period, share in sense.timeline.items()},
    }


def _json(entry: Entry) -> str:
    document = {
        "lemma": entry[0]["lemma"],
        "n": entry.senses[0].share.total,
        "senses": list(map(sense_as_json, entry.senses)),
        "timeline": entry.by and {"by": entry.by, "periods": entry.periods},
        "model": entry[0]["model"],
        "layer": entry[0]["layer"],
        "notes": entry.remarks,
    }
    return json.dumps(document, ensure_ascii=False, indent=2) + "\n"


def _escaped(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|#&~$]", r"\\\g<0>", printable(text))


def _markdown(entry: Entry, *, for_html: bool = False) -> str:
    """The HTML is made from this, `for_html` with a few tags and the picture of the timeline."""
    bold, cite, labelled = "**{}**", "{}", "{}: {}"
    if for_html:
        bold, cite, labelled = "<b>{}</b>", "<cite>{}</cite>", "<small>{}</small> <bdi>{}</bdi>"

    def quote(use: Example) -> str:
        _, text, start, end, *_ = use
        before, word, after = map(_escaped, (text[:start], text[start:end], text[end:]))
        return f"{before}{bold.format(word)}{after} {cite.format('— ' + _escaped(use.source))}"

    blocks = [f"# {_escaped(entry[0]['lemma'])}"]
    for number, sense in enumerate(entry.senses, 1):
        blocks += [f"## {number}. {_escaped(sense.heading)}", f"Uses: {_escaped(str(sense.share))}"]
        # At the start of an item, these marks would open another list or a rule.
        examples = (re.sub(r"^(\s*\d*)([-+.)=])", r"\1\\\2", quote(use)) for use in sense.examples)
        blocks.append("\n".join(f"- {example}" for example in examples))
        lines = {end.capitalize(): quote(use) for end, use in sense.attestations.items()}
        lines["Collocates"] = _escaped(", ".join(sense.collocates))
        lines["Used like"] = _escaped(", ".join(sense.alike))
        blocks += [labelled.format(title, line) for title, line in lines.items() if line]
    if entry.by is not None:
        blocks.append("## Timeline")
        if for_html:
            timelines = [Timeline(s.heading, s.colour, s.timeline) for s in entry.senses]
            picture = data_address(draw_timelines({"": timelines}, entry.by))
            blocks.append(f'<img src="{picture}" alt="The shares in the table">')
        rows = [[entry.by, *(sense.heading for sense in entry.senses)], ["---"] * (len(entry) + 1)]
        rows += [[p, *(str(sense.timeline[p]) for sense in entry.senses)] for p in entry.periods]
        blocks.append("\n".join(f"| {' | '.join(map(_escaped, row))} |" for row in rows))
    blocks += ["---", *map(_escaped, entry.remarks)]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _html(entry: Entry) -> str:
    """One file, with its picture inside and no script."""
    return f"{_HEAD}<title>{html.escape(entry[0]['lemma'])}</title>\n{entry._repr_html_()}"


_FORMATS: dict[str, Callable[[Entry], str]] = {".md": _markdown, ".html": _html, ".json": _json}
