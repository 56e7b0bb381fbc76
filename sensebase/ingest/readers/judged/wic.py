"""Pairs of uses, judged as the same sense or not: WiC and its multilingual form, MCL-WiC.

Each use is a sentence of its own, since a model must not see the other while it reads one. In
`meta`, `pair` names the pair within its dataset and `same` is the judgment, T or F.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from sensebase.errors import InputError
from sensebase.ingest.readers.faults import Faults, RowError
from sensebase.ingest.readers.files import InputFile
from sensebase.ingest.readers.judged.gold import found_near
from sensebase.ingest.readers.lines import read_lines
from sensebase.ingest.readers.spans import OFFSET_RULE, check_spans, parse_offsets, within
from sensebase.ingest.readers.targets import Span, span_from_index
from sensebase.ingest.readers.words import as_lemma, split_words
from sensebase.ingest.records import ReadOptions, Sentence, Token
from sensebase.messages import option, warn
from sensebase.schema.tags import language_code, universal_pos

WIC_ROW = re.compile(r"([^\t\n]+)\t([A-Z]+)\t(\d+)-(\d+)\t([^\t\n]+)\t([^\t\n]+)")
_LANGUAGES = re.compile(r"\.([a-z]{2,3})-([a-z]{2,3})\.")


def gold_judgments(file: InputFile) -> InputFile | None:
    """`dev.gold.txt` beside `dev.data.txt`, or `dev.en-en.gold` beside `dev.en-en.data`."""
    before, data, after = file.path.name.rpartition(".data")
    return found_near(file, [f"{before}.gold{after}"]) if data else None


def read_wic(file: InputFile, options: ReadOptions) -> Iterator[Sentence]:
    """A line is a lemma, a POS, two token indexes and two sentences. Its number names the pair."""
    rows = [(number, line) for number, line in read_lines(file, options.encoding) if line.strip()]
    judgments: list[str | None] = [None] * len(rows)
    if gold := _gold_or_notice(file):
        lines = read_lines(gold, options.encoding)
        judgments = [_judgment(line, gold.at(number)) for number, line in lines if line.strip()]
        if len(judgments) != len(rows):
            raise InputError(
                f"{gold.label} has {len(judgments):,} judgments, and {file.label} has "
                f"{len(rows):,} pairs. Take both files from the same release."
            )
    faults = Faults(file, skip=options.skip_faulty)
    for (number, line), same in zip(rows, judgments, strict=True):
        try:
            yield from _wic_pair(file, number, line, options, same)
        except RowError as error:
            faults.add(number, error)
    faults.report()


def _wic_pair(
    file: InputFile, number: int, line: str, options: ReadOptions, same: str | None
) -> list[Sentence]:
    if (row := WIC_ROW.fullmatch(line.strip())) is None:
        raise RowError(
            "expected a lemma, a POS, indexes such as 2-4 and two sentences.",
            "Put a tab between them.",
        )
    word, uses = {"lemma": row[1], "pos": row[2], "language": options.language or "en"}, []
    for side in (1, 2):
        text = row[4 + side]
        span = span_from_index(text, row[2 + side], "", None)
        _check(text, [span], word, options, file.at(number))
        uses.append(_use(file, str(number), side, text, span, word, same))
    return uses


def read_mcl_wic(file: InputFile, options: ReadOptions) -> Iterator[Sentence]:
    """The lemma is the first sentence's. The second has it too, unless its language is another."""
    pairs = _objects(file, options.encoding)
    judgments: dict[str, str] = {}
    if gold := _gold_or_notice(file):
        for name, answer in _objects(gold, options.encoding).items():
            judgments[name] = _judgment(str(answer.get("tag")), f"{gold.label}, {name}")
        if strays := sorted(judgments.keys() ^ pairs.keys()):
            raise InputError(
                f"{len(strays):,} pairs, such as {strays[0]!r}, are in only one of {file.label} "
                f"and {gold.label}. Take both files from the same release."
            )
    faults = Faults(replace(file, unit="pair"), skip=options.skip_faulty)
    for number, (name, pair) in enumerate(pairs.items(), 1):
        try:
            yield from _mcl_pair(file, name, pair, options, judgments.get(name))
        except RowError as error:
            faults.add(number, RowError(f"in {name}, {error.reason}", OFFSET_RULE))
    faults.report()


def _mcl_pair(
    file: InputFile, name: str, pair: Mapping[str, Any], options: ReadOptions, same: str | None
) -> list[Sentence]:
    stated = _LANGUAGES.search(name) or _LANGUAGES.search(file.path.name)
    languages = [language_code(stated[side]) if stated else options.language for side in (1, 2)]
    uses = []
    for side, language in enumerate(languages, 1):
        text = str(pair.get(f"sentence{side}") or "")
        offsets = pair.get(f"ranges{side}") or "{}-{}".format(
            *(pair.get(f"{edge}{side}", "") for edge in ("start", "end"))
        )
        lemma = str(pair.get("lemma") or "") if language == languages[0] else ""
        word = {"lemma": lemma, "pos": pair.get("pos"), "language": language}
        spans = [within(text, span) for span in parse_offsets(str(offsets))]
        _check(text, spans, word, options, f"{file.label}, {name}")
        # Of a target in several parts, such as "se ... rendre", the longest is the word itself.
        span = max(spans, key=lambda span: (span[1] - span[0], span[0]))
        uses.append(_use(file, name, side, text, span, word, same))
    return uses


def _check(
    text: str, spans: list[Span], word: Mapping[str, Any], options: ReadOptions, where: str
) -> None:
    """The published sets have a few wrong targets, and published scores count those pairs."""
    try:
        check_spans(text, spans, word["language"], lemma=word["lemma"])
    except RowError as error:
        if options.skip_faulty:
            raise
        warn(f"{where}: {error.reason} It is stored so, unless {option('skip_faulty', True)}.")


def _use(
    file: InputFile,
    pair: str,
    side: int,
    text: str,
    span: Span,
    word: Mapping[str, Any],
    same: str | None,
) -> Sentence:
    dataset = file.path.name.rpartition(".data")[0] or file.path.stem
    target = Token(
        text[span[0] : span[1]],
        *span,
        lemma=as_lemma(str(word["lemma"])) if word["lemma"] else None,
        pos=universal_pos(str(word["pos"] or "")),
        is_target=True,
        instance_id=f"{dataset}.{pair.removeprefix(f'{dataset}.')}.{side}",
    )
    return Sentence(
        text,
        split_words(text, word["language"], target=target),
        dataset=dataset,
        language=word["language"],
        meta={"pair": pair} | ({"same": same} if same else {}),
    )


def _gold_or_notice(file: InputFile) -> InputFile | None:
    gold = gold_judgments(file)
    if gold is None:
        warn(f"{file.label} has no gold file beside it, so its pairs have no judgments.")
    return gold


def _judgment(text: str, where: str) -> str:
    if text.strip() not in ("T", "F"):
        raise InputError(f"{where}: a judgment is T or F, not {text.strip()[:40]!r}. Mend it.")
    return text.strip()


def _objects(file: InputFile, encoding: str | None) -> dict[str, dict[str, Any]]:
    """A JSON list of objects, by their ids."""
    try:
        items = json.loads("\n".join(line for _, line in read_lines(file, encoding)))
    except json.JSONDecodeError as error:
        raise InputError(
            f"{file.at(error.lineno)}: malformed JSON ({error.msg}). Mend it there, or fetch the "
            "file again if it was cut short."
        ) from None
    except RecursionError:
        items = None
    listed = items if isinstance(items, list) else [None]
    objects = {str(item["id"]): item for item in listed if isinstance(item, dict) and "id" in item}
    if len(objects) < len(listed):
        raise InputError(
            f"{file.label} is not a list of objects that each have an id of their own. Give one "
            "of MCL-WiC's files as it was published."
        )
    return objects
