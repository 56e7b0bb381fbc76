"""Pairs of uses, judged as the same sense or not: WiC and its multilingual form, MCL-WiC.

Each use is a sentence of its own, since a model must not see the other while it reads one. In
`meta`, `pair` names the pair within its dataset and `same` is the judgment, T or F.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace

from sensebase.ingest.readers.files import InputFile, RowError, RowLog
from sensebase.ingest.readers.gold import gold_file
from sensebase.ingest.readers.spans import SpanChecker, parse_offsets, within
from sensebase.ingest.readers.tables.cells import cell_text
from sensebase.ingest.readers.tables.objects import json_array
from sensebase.ingest.readers.targets import span_from_index
from sensebase.ingest.readers.words import as_lemma, split_words
from sensebase.ingest.records import Sentence, Token
from sensebase.messages import option
from sensebase.schema.tags import language_code, universal_pos

_ROW = re.compile(
    r"(?P<lemma>[^\t]+)\t(?P<pos>[A-Z]+)\t(?P<index1>\d+)-(?P<index2>\d+)"
    r"\t(?P<sentence1>[^\t]+)\t(?P<sentence2>[^\t]+)"
)
_LANGUAGES = re.compile(r"\.([a-z]{2,3})-([a-z]{2,3})\.")


def wic_format(name: str, head: str) -> str | None:
    if head.startswith("[") and ".data" in name and re.search(r'"(start|ranges)2"\s*:', head):
        return "mcl-wic"
    return "wic" if _ROW.fullmatch(head.partition("\n")[0]) else None


def read_wic(file: InputFile) -> Iterator[Sentence]:
    """A line is a lemma, a POS, two token indexes and two sentences. Its number names the pair."""
    rows = [(number, line.strip()) for number, line in file.lines() if line.strip()]
    judgments, log = [""] * len(rows), RowLog(file)
    if gold := _gold(file):
        judgments = [_judgment(line, gold, n) for n, line in gold.lines() if line.strip()]
        if len(judgments) != len(rows):
            reason = f"it has {len(judgments):,} judgments for {len(rows):,} pairs."
            raise gold.error(f"{reason} Take both files from the same release.")
    for (number, line), same in zip(rows, judgments, strict=True):
        with log.at(number):
            if (row := _ROW.fullmatch(line)) is None:
                reason = "expected a lemma, a POS, indexes such as 2-4 and two sentences."
                raise RowError(reason, "Put a tab between them.")
            pair = {**row.groupdict(), "id": str(number), "same": same}
            uses = [_use(file, pair, side, log) for side in (1, 2)]
            yield from [] if log.will_refuse else uses
    log.report()


def read_mcl_wic(file: InputFile) -> Iterator[Sentence]:
    file = replace(file, unit="pair")
    pairs, log = _objects_by_id(file), RowLog(file)
    if gold := _gold(file):
        answers = _objects_by_id(gold)
        if strays := sorted(answers.keys() ^ pairs.keys()):
            reason = f"{strays[0]!r} is in only one of this file and {gold.label}."
            raise file.error(f"{reason} Take both files from the same release.")
        for number, (name, answer) in enumerate(answers.items(), 1):
            pairs[name]["same"] = _judgment(answer.get("tag", ""), gold, number)
    for number, pair in enumerate(pairs.values(), 1):
        with log.at(number):
            uses = [_use(file, pair, side, log) for side in (1, 2)]
            yield from [] if log.will_refuse else uses
    log.report()


def _use(file: InputFile, pair: Mapping[str, str], side: int, log: RowLog) -> Sentence:
    """One side of a pair whose keys are MCL-WiC's, or those of `_ROW`."""
    keys = ("sentence", "index", "ranges", "start", "end")
    text, index, ranges, start, end = (pair.get(f"{key}{side}", "") for key in keys)
    name, lemma, language = pair["id"], pair.get("lemma", ""), file.options.language
    if index:
        spans, language = [span_from_index(text, index, "", None)], language or "en"
    else:
        spans = [within(text, *span) for span in parse_offsets(ranges or f"{start}-{end}")]
        if stated := _LANGUAGES.search(name) or _LANGUAGES.search(file.path.name):
            # The lemma is the first sentence's, and so no word of another language.
            lemma = lemma if stated[side] == stated[1] else ""
            language = language_code(stated[side])
    try:
        SpanChecker(text, lemma, language).checked(spans)
    except RowError:
        if file.options.skip_faulty:
            raise
        # The published sets have a few wrong targets, and published scores count those pairs.
        notice = f"a target that looks wrong is stored, unless {option('skip_faulty', True)}"
        log.note(notice, f"{text[spans[0][0] : spans[0][1]]!r} in {name}")
    # Of a target in several parts, such as "se ... rendre", the longest is the word itself.
    first, last = max(spans, key=lambda span: (span[1] - span[0], span[0]))
    dataset = file.path.name.rpartition(".data")[0] or file.path.stem
    target = Token(text[first:last], first, last, is_target=True)
    target.lemma, target.pos = as_lemma(lemma) or None, universal_pos(pair.get("pos", ""))
    target.instance_id = f"{dataset}.{name.removeprefix(f'{dataset}.')}.{side}"
    meta = {"pair": name, "same": pair["same"]} if pair.get("same") else {"pair": name}
    tokens = split_words(text, language, around=[target])
    return Sentence(text, tokens, dataset=dataset, language=language, meta=meta)


def _gold(file: InputFile) -> InputFile | None:
    if (gold := gold_file(file)) is None:
        file.warn("it has no gold file beside it, so its pairs have no judgments.")
    return gold


def _judgment(text: str, gold: InputFile, number: int) -> str:
    if text.strip() not in ("T", "F"):
        raise gold.error(f"a judgment is T or F, not {text.strip()[:40]!r}. Mend it.", number)
    return text.strip()


def _objects_by_id(file: InputFile) -> dict[str, dict[str, str]]:
    objects = [{key: cell_text(value) for key, value in pair.items()} for pair in json_array(file)]
    if len(by_id := {pair["id"]: pair for pair in objects if "id" in pair}) < len(objects):
        raise file.error("an object has no id of its own. Give MCL-WiC's file as it was published.")
    return by_id
