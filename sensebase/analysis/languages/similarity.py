"""How alike the vectors of the same sentences are in two languages, layer by layer."""

from itertools import combinations

import pyarrow as pa

from sensebase.analysis import plain_sql
from sensebase.analysis.cca.measures import check_rows, find_measure
from sensebase.analysis.languages.translations import Names, as_stored, listed, translations
from sensebase.analysis.uses import Study, sentences_sql
from sensebase.errors import InputError
from sensebase.messages import option
from sensebase.progress import show_progress
from sensebase.schema.report import Report, columns

COLUMNS = columns(
    "layer: int32, a b: string, score baseline: double, n: int64, model metric pooling: string"
)


def similarity(study: Study, languages: Names | None, pairs: Names | None, metric: str) -> Report:
    """A row per space and direction, for `pairs` or else for every two of the `languages`."""
    if languages is not None and pairs is not None:
        raise InputError(f"Give {option('languages')} or {option('pairs')}, not both.")
    (session, spaces, selection, _), measure = study, find_measure(metric)
    wanted = [] if pairs is None else list(map(_pair, listed(pairs)))
    if wanted:
        languages = [language for pair in wanted for language in pair]
    aligned = translations(session, selection, languages, spaces)
    width = max(session.vectors(space).dimension for space in spaces)
    check_rows(measure, len(aligned), width, notes=aligned.notes)
    wanted = wanted or list(combinations(aligned.ids, 2))
    directed = list(dict.fromkeys(way for a, b in wanted for way in ((a, b), (b, a))))
    sentences = sentences_sql(session.state, selection)
    plain_sql.show(
        session, spaces, plain_sql.similarity(sentences, aligned.ids, directed, metric, spaces)
    )

    rows, notes = [], [f"By {measure.title} on {spaces[0].pooling} pooling.", *aligned.notes]
    with show_progress("Comparing languages", len(spaces) * len(wanted), "pairs") as advance:
        for space in spaces:
            sides = aligned.sides(measure, session.vectors(space))
            scores, chance = sides.scores(wanted, advance), sides.baselines(wanted)
            shared = (len(aligned), space.model, metric, space.pooling)
            rows += [(space.layer, *p, scores.get(p), chance.get(p), *shared) for p in directed]
            notes += sides.notes(list(aligned.ids), space)
    table = pa.table(list(map(list, zip(*rows, strict=True))), schema=COLUMNS)
    return Report(table, tuple(notes), hidden=("metric", "pooling"))


def _pair(text: str) -> tuple[str, str]:
    codes = [as_stored(tag.strip()) for tag in text.split("-")]
    if len(codes) != 2 or codes[0] == codes[1]:
        example = option("pairs", "en-de,en-fr")
        raise InputError(f"{text!r} is not a pair of two languages. Write {example}.")
    return codes[0], codes[1]
