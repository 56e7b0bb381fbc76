"""The clusters of one lemma, for people to read and for saving as labels."""

import re
from functools import partial
from itertools import groupby
from operator import itemgetter

import numpy as np
import pyarrow as pa

from sensebase.analysis.induction.methods import SAMPLE, Method, typicality
from sensebase.analysis.induction.words import USE_COLUMNS, with_text
from sensebase.analysis.lexicography.collocates import collocate_words, in_brief, words_alike
from sensebase.analysis.transforms import FITTED, chosen_transforms
from sensebase.analysis.uses import Study, pooling_notes, select_uses, space_columns
from sensebase.errors import InputError
from sensebase.messages import option
from sensebase.schema.arrays import Ids, unit_rows
from sensebase.schema.quoting import checked_name, literal
from sensebase.schema.report import Report, columns
from sensebase.store.sql.session import Session

COLUMNS = columns(
    "token_id cluster: int64, label: string, score: double, kwic text model: string, layer: int32,"
    " collocates alike: string[]"
)
_SUMMARY = columns("cluster n: int64, words typical model: string, layer: int32")
_WORDS = pa.list_(pa.string())


def cluster_lemma(study: Study, method: Method, examples: int, save: str | None) -> Report:
    """A row per use, whatever its POS, by cluster and with the most typical use first."""
    session, spaces, selection, transform = study
    if save is not None:
        checked_name("label set", save)
        if len(spaces) > 1:
            raise InputError(f"{option('save')} needs one model and layer, not {len(spaces)}.")
    uses, notes = select_uses(session, selection, spaces, USE_COLUMNS)
    method.check_k(uses)
    ids, lemma = uses["token_id"].to_numpy(), uses["lemma"][0].as_py()
    first = 1 + _last_number(session, save, lemma, ids)
    transforms, transform_notes = chosen_transforms(study, method.usual_transform)
    parts = []
    for space, applied in transforms.items():
        units = unit_rows(applied(session.vectors(space).take(ids)))
        clusters = method.cluster(uses, units, applied)
        scores = typicality(units, clusters).astype(np.float64)
        alike = words_alike(session, space, ids, clusters, selection.corpus)
        part = {
            "token_id": ids,
            "cluster": clusters + first,
            "label": [f"{lemma}#{number}" for number in clusters + first],
            "score": scores,
            **space_columns(space, len(ids)),
            "collocates": pa.array(collocate_words(session, ids, clusters), _WORDS).take(clusters),
            "alike": pa.array(alike, _WORDS).take(clusters),
        }
        parts.append(pa.table(part).take(np.lexsort((ids, -scores, clusters))))

    counts = " or ".join(map(str, sorted({len(part["cluster"].unique()) for part in parts})))
    heading = f"Uses of {lemma}: {len(ids):,}. Clusters by {method.name}: {counts}."
    if method.name == "auto" and counts == "1":
        heading += f" No split is clear; {option('k', 'N')} forces one."
        if transform in FITTED:
            heading += f" Try it without {option('transform')} too."
    notes = [heading, *notes, *pooling_notes(uses), *transform_notes]
    if len(tags := sorted(uses["pos"].unique().drop_null().to_pylist())) > 1:
        notes.append(f"Clustered together: {', '.join(tags)}. {option('pos')} keeps one.")
    if method.is_sampled(len(ids)):
        notes.append(f"A random {SAMPLE:,} uses were clustered, and the rest joined the nearest.")
    table = with_text(session, pa.concat_tables(parts)).select(COLUMNS.names)
    return Report(table, tuple(notes), shorten=partial(_typical_uses, examples))


def _typical_uses(examples: int, report: Report) -> Report:
    """Each cluster's size, the words that set it apart, and its most typical uses."""
    rows = []
    for _, group in groupby(report.table.to_pylist(), itemgetter("model", "layer", "cluster")):
        members = list(group)
        words = in_brief(members[0]["collocates"], members[0]["alike"])
        if min(examples, len(members)) == 1:
            words = ["; ".join(words)]
        for place, use in enumerate(members[:examples]):
            heading: dict[str, object] = {"cluster": None} if place else {"n": len(members)}
            heading["words"] = words[place] if place < len(words) else None
            rows.append(use | heading | {"typical": use["kwic"]})
    return Report(pa.Table.from_pylist(rows, _SUMMARY), report.notes, report.queries)


def _last_number(session: Session, label_set: str | None, lemma: str, relabelled: Ids) -> int:
    """So that the noun's clusters and the verb's, saved one after the other, share no label."""
    if label_set not in session.state.names("labels"):
        return 0
    prefix = f"{lemma}#"
    labels = session.query(
        "SELECT DISTINCT label FROM labels ANTI JOIN relabelled USING (token_id)"
        f" WHERE label_set = {literal(label_set)} AND starts_with(label, {literal(prefix)})",
        {"relabelled": pa.table({"token_id": relabelled})},
    )[0].to_pylist()
    endings = (label.removeprefix(prefix) for label in labels)
    return max((int(end) for end in endings if re.fullmatch("[0-9]{1,9}", end)), default=0)
