"""Tagged text as CoNLL-U. A tag goes in the MISC column of its head word."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, count, groupby

from sensebase.errors import InputError
from sensebase.ingest.readers.conllu import COLUMNS, is_comment
from sensebase.ingest.records import Sentence
from sensebase.messages import option
from sensebase.tagging.tagger import Tag, Tagged
from sensebase.tagging.texts import Text

# A comment, or a word's cells by column name.
_Line = str | dict[str, str]

_SENSE_FEATURES = ("Sense", "SenseConfidence", "SenseLemma", "SenseWords")
# As Universal Dependencies writes them in MISC.
_ESCAPES = str.maketrans(
    {"\\": r"\\", "|": r"\p", " ": r"\s", "\t": r"\t", "\n": r"\n", "\r": r"\r"}
)


def conllu_blocks(
    tagged: Iterable[Tagged], layouts: Sequence[Sequence[str]], ending: str
) -> Iterator[str]:
    """Each sentence of a file with this `ending`. It has the columns of all the `layouts`."""
    layouts = [(*COLUMNS, "PARSEME:MWE"), *layouts] if ending == ".cupt" else layouts
    distinct = list(dict.fromkeys(tuple(layout or COLUMNS) for layout in layouts))
    is_shared = len(distinct) == 1 and {"ID", "MISC"} <= set(distinct[0])
    columns = distinct[0] if is_shared else tuple(dict.fromkeys(chain(COLUMNS, *distinct)))
    # The reader numbers the columns that a file has past the tenth and does not name.
    is_usual = tuple(name for name in columns if not name.isdecimal()) == COLUMNS
    header = (
        "" if is_usual and ending != ".conllup" else f"# global.columns = {' '.join(columns)}\n"
    )
    for _, parts in groupby(tagged, key=lambda pair: pair[0].number):
        for part, (text, tags) in enumerate(pair for pair in parts if pair[0].words):
            if text.conllu:
                ids = [str(token.syntax.id) for token in text.conllu.tokens if token.syntax]
                lines = _given_lines(text.conllu, columns)
            else:
                ids = [str(cells["ID"]) for cells in text.syntax]
                ids = ids or [str(place + 1) for place in range(len(text.words))]
                lines = _new_lines(text, tags, ids, part)
            features = {ids[tag.head]: _features(tag, ids) for tag in tags}
            yield (
                header + "".join(f"{_written(line, features, columns)}\n" for line in lines) + "\n"
            )
            header = ""


def _given_lines(sentence: Sentence, columns: Sequence[str]) -> Iterator[_Line]:
    if lost := [name for name in sentence.columns if name not in columns]:
        raise InputError(
            f"The input's `global.columns` gains {', '.join(lost)} partway through a file. Split "
            f"the file there, or choose another {option('format')}."
        )
    positions = map(str, count(1))
    for line in sentence.lines:
        if not is_comment(line, starts_with_id=sentence.columns[0] == "ID"):
            cells = zip(sentence.columns, line.split("\t"), strict=False)
            yield {"ID": next(positions)} | dict(cells)
        elif not line.lstrip("# ").startswith("global.columns"):
            yield line


def _new_lines(text: Text, tags: Sequence[Tag], ids: Sequence[str], part: int) -> Iterator[_Line]:
    """`part` counts the sentences within one given string."""
    name = (text.syntax and text.syntax[0]["sent_id"]) or text.number
    yield f"# sent_id = {name}.{part}" if part else f"# sent_id = {name}"
    yield f"# text = {' '.join(text.text.split())}"
    senses = {tag.head: tag.sense for tag in tags if len(tag.places) == 1}
    # The words of a contraction (French *du*) share its span.
    for (start, end), group in groupby(range(len(ids)), key=lambda place: text.words[place][1:3]):
        places = list(group)
        spacing = ["SpaceAfter=No"] if text.text[end : end + 1].strip() else []
        if len(places) > 1:
            numbers = f"{ids[places[0]]}-{ids[places[-1]]}"
            yield {"ID": numbers, "FORM": text.text[start:end], "MISC": "".join(spacing)}
            spacing = []
        for place in places:
            word, sense = text.words[place], senses.get(place)
            cells = {
                "ID": ids[place],
                "FORM": word.form,
                "LEMMA": word.lemma or (sense.headword if sense else None),
                "UPOS": word.pos or (sense.pos if sense else None),
                **(text.syntax[place] if text.syntax else {}),
            }
            cells["MISC"] = "|".join(dict.fromkeys((cells.get("MISC") or "").split("|") + spacing))
            yield {column: " ".join(cell.split()) for column, cell in cells.items() if cell}


def _features(tag: Tag, ids: Sequence[str]) -> list[str]:
    values = [tag.sense.name, f"{tag.confidence:.3f}", tag.sense.headword]
    values += [f"{ids[tag.places[0]]}-{ids[tag.places[-1]]}"] if len(tag.places) > 1 else []
    return [f"{k}={v.translate(_ESCAPES)}" for k, v in zip(_SENSE_FEATURES, values, strict=False)]


def _written(line: _Line, features: Mapping[str, list[str]], columns: Sequence[str]) -> str:
    """New senses replace those of an earlier run."""
    if isinstance(line, str):
        return line
    given = line.get("MISC", "").strip().split("|")
    kept = [item for item in given if item.partition("=")[0] not in ("", "_", *_SENSE_FEATURES)]
    line["MISC"] = "|".join([*kept, *features.get(line["ID"], ())])
    return "\t".join(line.get(name) or "_" for name in columns)
