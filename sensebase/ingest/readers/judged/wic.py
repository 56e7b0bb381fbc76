"""Pairs of uses, judged as the same sense or not: WiC and its multilingual form, MCL-WiC.

Each use is a sentence of its own, since a model must not see the other while it reads one. In
`meta`, `pair` names the pair within its dataset and `same` is the judgment, T or F.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from sensebase.errors import InputError
from sensebase.ingest.readers.faults import Faults, RowError
from sensebase.ingest.readers.files import InputFile
from sensebase.ingest.readers.gold import gold_file
from sensebase.ingest.readers.lines import read_lines
from sensebase.ingest.readers.spans import OFFSET_RULE, Named, check_spans, parse_offsets, within
from sensebase.ingest.readers.tables.cells import cell_text, read_json
from sensebase.ingest.readers.targets import span_from_index
from sensebase.ingest.readers.words import as_lemma, split_words
from sensebase.ingest.records import ReadOptions, Sentence, Span, Token
from sensebase.messages import option, warn
from sensebase.schema.tags import language_code, universal_pos

WIC_ROW = re.compile(r"([^\t\n]+)\t([A-Z]+)\t(\d+)-(\d+)\t([^\t\n]+)\t([^\t\n]+)")
_LANGUAGES = re.compile(r"\.([a-z]{2,3})-([a-z]{2,3})\.")


class _Use(NamedTuple):
    text: str
    spans: list[Span]
    lemma: str
    pos: str
    language: str | None


def read_wic(file: InputFile, options: ReadOptions) -> Iterator[Sentence]:
    """A line is a lemma, a POS, two token indexes and two sentences. Its number names the pair."""
    rows = [(number, line) for number, line in read_lines(file, options.encoding) if line.strip()]
    judgments = [""] * len(rows)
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
        with faults.at(number):
            uses = _wic_uses(line, options.language or "en")
            yield from _pair(file, str(number), uses, same, options, file.at(number))
    faults.report()


def _wic_uses(line: str, language: str) -> list[_Use]:
    if (row := WIC_ROW.fullmatch(line.strip())) is None:
        reason = "expected a lemma, a POS, indexes such as 2-4 and two sentences."
        raise RowError(reason, "Put a tab between them.")
    return [
        _Use(text, [span_from_index(text, index, "", None)], row[1], row[2], language)
        for index, text in (row.group(3, 5), row.group(4, 6))
    ]


def read_mcl_wic(file: InputFile, options: ReadOptions) -> Iterator[Sentence]:
    pairs = _objects_by_id(file, options.encoding)
    judgments: dict[str, str] = {}
    if gold := _gold_or_notice(file):
        for name, answer in _objects_by_id(gold, options.encoding).items():
            judgments[name] = _judgment(answer.get("tag", ""), f"{gold.label}, {name}")
        if strays := sorted(judgments.keys() ^ pairs.keys()):
            raise InputError(
                f"{len(strays):,} pairs, such as {strays[0]!r}, are in only one of {file.label} "
                f"and {gold.label}. Take both files from the same release."
            )
    faults = Faults(replace(file, unit="pair"), skip=options.skip_faulty)
    for number, (name, pair) in enumerate(pairs.items(), 1):
        stated = _LANGUAGES.search(name) or _LANGUAGES.search(file.path.name)
        languages = [language_code(stated[side]) if stated else options.language for side in (1, 2)]
        try:
            uses, same = list(_mcl_uses(pair, languages)), judgments.get(name, "")
            yield from _pair(file, name, uses, same, options, f"{file.label}, {name}")
        except RowError as error:
            faults.add(number, RowError(f"in {name}, {error.reason}", OFFSET_RULE))
    faults.report()


def _mcl_uses(pair: Mapping[str, str], languages: Sequence[str | None]) -> Iterator[_Use]:
    """The lemma is the first sentence's. The second has it too, unless its language is another."""
    for side, language in enumerate(languages, 1):
        text, ranges, start, end = (
            pair.get(f"{key}{side}", "") for key in ("sentence", "ranges", "start", "end")
        )
        spans = [within(text, span) for span in parse_offsets(ranges or f"{start}-{end}")]
        lemma = pair.get("lemma", "") if language == languages[0] else ""
        yield _Use(text, spans, lemma, pair.get("pos", ""), language)


def _pair(
    file: InputFile, name: str, uses: Sequence[_Use], same: str, options: ReadOptions, where: str
) -> list[Sentence]:
    dataset = file.path.name.rpartition(".data")[0] or file.path.stem
    meta = {"pair": name, "same": same} if same else {"pair": name}
    sentences = []
    for side, (text, spans, lemma, pos, language) in enumerate(uses, 1):
        try:
            check_spans(text, spans, Named(lemma, language))
        except RowError as error:
            if options.skip_faulty:
                raise
            # The published sets have a few wrong targets, and published scores count those pairs.
            warn(f"{where}: {error.reason} It is stored so, unless {option('skip_faulty', True)}.")
        # Of a target in several parts, such as "se ... rendre", the longest is the word itself.
        start, end = max(spans, key=lambda span: (span[1] - span[0], span[0]))
        target = Token(text[start:end], start, end, is_target=True)
        target.lemma, target.pos = as_lemma(lemma) or None, universal_pos(pos)
        target.instance_id = f"{dataset}.{name.removeprefix(f'{dataset}.')}.{side}"
        tokens = split_words(text, language, around=[target])
        sentences.append(Sentence(text, tokens, dataset=dataset, language=language, meta=meta))
    return sentences


def _gold_or_notice(file: InputFile) -> InputFile | None:
    gold = gold_file(file, "wic")
    if gold is None:
        warn(f"{file.label} has no gold file beside it, so its pairs have no judgments.")
    return gold


def _judgment(text: str, where: str) -> str:
    if text.strip() not in ("T", "F"):
        raise InputError(f"{where}: a judgment is T or F, not {text.strip()[:40]!r}. Mend it.")
    return text.strip()


def _objects_by_id(file: InputFile, encoding: str | None) -> dict[str, dict[str, str]]:
    objects = {}
    for number, members in read_json(file, encoding):
        cells = {key: cell_text(value) for key, value in members.items()}
        if "id" not in cells or cells["id"] in objects:
            raise InputError(
                f"{file.at(number)}: the object has no id of its own. Give one of MCL-WiC's files "
                "as it was published."
            )
        objects[cells["id"]] = cells
    return objects
