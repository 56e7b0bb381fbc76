"""Tagged text as CoNLL-U. A tag goes in the MISC column of its head word."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import cast

from sensebase.errors import InputError
from sensebase.ingest.readers.conllu import COLUMNS, is_comment
from sensebase.messages import option
from sensebase.tagging.tagger import Origin, Tag, Tagged, Text

_SENSE_FEATURES = ("Sense", "SenseConfidence", "SenseLemma", "SenseWords")
# As Universal Dependencies writes them in MISC.
_ESCAPES = str.maketrans(
    {"\\": r"\\", "|": r"\p", " ": r"\s", "\t": r"\t", "\n": r"\n", "\r": r"\r"}
)


def _declares(line: str) -> bool:
    return line.lstrip("# ").startswith("global.columns") and line.startswith("#")


def shared_columns(layouts: Sequence[Sequence[str]]) -> Sequence[str]:
    """The columns of one file that holds inputs with all these layouts, and loses nothing."""
    distinct = list(dict.fromkeys(tuple(layout or COLUMNS) for layout in layouts))
    if len(distinct) == 1 and {"ID", "MISC"} <= set(distinct[0]):
        return distinct[0]
    return tuple(dict.fromkeys([*COLUMNS, *(name for layout in distinct for name in layout)]))


def conllu_blocks(
    tagged: Iterable[Tagged], columns: Sequence[str], *, declare: bool
) -> Iterator[list[str]]:
    """The lines of each sentence. Named columns other than the usual ten are always declared."""
    # The reader numbers the columns that a file has past the tenth and does not name.
    is_usual = tuple(name for name in columns if not name.isdecimal()) == COLUMNS
    header = [f"# global.columns = {' '.join(columns)}"] if declare or not is_usual else []
    for number, parts in groupby(tagged, key=lambda pair: cast("Origin", pair[0].origin).number):
        for part, (text, tags) in enumerate(pair for pair in parts if pair[0].words):
            origin = cast("Origin", text.origin)
            ids = origin.word_ids or range(1, len(text.words) + 1)
            features = {str(ids[tag.head]): _features(tag, ids) for tag in tags}
            name = f"{origin.sent_id or number}" + (f".{part}" if part else "")
            lines = _given_rows(origin, columns) if origin.lines else _new_rows(text, tags, name)
            yield header + [
                line if isinstance(line, str) else _row(line, features, columns) for line in lines
            ]
            header = []


def _given_rows(origin: Origin, columns: Sequence[str]) -> Iterator[str | dict[str, str]]:
    """The comments of a sentence that came as CoNLL-U, and its rows by column name."""
    names = origin.columns
    if lost := [name for name in names if name not in columns]:
        raise InputError(
            f"The input's `global.columns` gains {', '.join(lost)} partway through a file. Split "
            f"the file there, or choose another {option('format')}."
        )
    position = 0
    for line in origin.lines:
        if is_comment(line, starts_with_id=names[0] == "ID"):
            if not _declares(line):
                yield line
            continue
        position, cells = position + 1, line.split("\t")
        yield {"ID": str(position)} | dict(zip(names, cells, strict=False))


def _new_rows(text: Text, tags: Sequence[Tag], name: str) -> Iterator[str | dict[str, str]]:
    origin = cast("Origin", text.origin)
    yield f"# sent_id = {name}"
    yield f"# text = {' '.join(text.text.split())}"
    ids = origin.word_ids or range(1, len(text.words) + 1)
    single_words = {tag.first: tag for tag in tags if tag.first == tag.last}
    # The words of a contraction (French *du*) share its span.
    for (start, end), group in groupby(enumerate(text.words), key=lambda pair: pair[1][1:3]):
        words = list(group)
        spacing = ["SpaceAfter=No"] if text.text[end : end + 1].strip() else []
        if len(words) > 1:
            numbers = f"{ids[words[0][0]]}-{ids[words[-1][0]]}"
            yield {"ID": numbers, "FORM": text.text[start:end], "MISC": "".join(spacing)}
            spacing = []
        for place, word in words:
            tag = single_words.get(place)
            cells = {
                "ID": str(ids[place]),
                "FORM": word.form,
                "LEMMA": word.lemma or (tag.sense.headword if tag else None),
                "UPOS": word.pos or (tag.sense.pos if tag else None),
                **(origin.syntax[place] if origin.syntax else {}),
            }
            misc = filter(None, [*(cells.get("MISC") or "").split("|"), *spacing])
            cells["MISC"] = "|".join(dict.fromkeys(misc))
            yield {column: " ".join(cell.split()) for column, cell in cells.items() if cell}


def _features(tag: Tag, ids: Sequence[int]) -> list[str]:
    values = [tag.sense.name, f"{tag.confidence:.3f}", tag.sense.headword]
    values += [f"{ids[tag.first]}-{ids[tag.last]}"] if tag.first < tag.last else []
    return [f"{k}={v.translate(_ESCAPES)}" for k, v in zip(_SENSE_FEATURES, values, strict=False)]


def _row(cells: dict[str, str], features: Mapping[str, list[str]], columns: Sequence[str]) -> str:
    """New senses replace those of an earlier run."""
    given = [item for item in cells.get("MISC", "").strip().split("|") if item not in ("", "_")]
    kept = [item for item in given if item.partition("=")[0] not in _SENSE_FEATURES]
    cells["MISC"] = "|".join([*kept, *features.get(cells["ID"], ())])
    return "\t".join(cells.get(name) or "_" for name in columns)
