"""The groups that uses fall into, and each word compared across them."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sensebase.analysis.change.groups import group_sql, in_order, meta_keys
from sensebase.analysis.change.measures import distances, membership
from sensebase.analysis.change.shuffling import permutation_test
from sensebase.analysis.induction.methods import cluster
from sensebase.analysis.induction.words import (
    MOST_USES,
    USE_COLUMNS,
    Word,
    at_most,
    generator,
    group_words,
    surface_of,
)
from sensebase.analysis.transforms import Transform
from sensebase.analysis.uses import Uses, corpus_notes
from sensebase.errors import QueryError
from sensebase.messages import abridged, option
from sensebase.schema.arrays import Ids, Matrix, codes, unit_rows
from sensebase.schema.choices import ChangeMeasure, Shuffle
from sensebase.schema.report import columns
from sensebase.schema.views import LEMMA
from sensebase.store.log.entries import Space
from sensebase.store.sql.selection import Selection
from sensebase.store.sql.session import Session

# Two files may each have a "chapter 1". Text without documents is shuffled by sentences.
DOCUMENT_KEY = (
    "if(coalesce(document, '') = '', hash(sentence_id), hash(corpus, source, document))"
    " AS document_key"
)
# A sense is absent from a group if it has at most this share there, which allows for a stray label.
_STRAY_SHARE = 0.01
# And if so many uses were to be expected: by chance, none turns up only one time in twenty.
_EXPECTED_USES = 3


@dataclass(frozen=True)
class Settings:
    """The options of `change` that bear on one word. `measure` is None unless the user gave one."""

    measure: ChangeMeasure | None = None
    shuffle: Shuffle = "documents"
    permutations: int = 999
    min_uses: int = 5
    seed: int = 0


class _Frequency(NamedTuple):
    pos: str | None
    group: str
    n: int


Frequencies = dict[str, list[_Frequency]]


@dataclass(frozen=True, eq=False)
class Grouped:
    """Some whole words. The column `group` gives each row of `uses` its place in `names`.

    A word has only its compared rows, or all of them if it occurs in just one group.
    In a ranking, `frequencies` counts its tokens in each group's text, with or without a vector.
    """

    uses: pa.Table
    names: list[str]
    words: list[Word]
    frequencies: dict[Word, dict[str, int]]


class GroupedUses:
    """The selected uses in their groups, a batch of words at a time.

    Attributes:
        notes: complete once `batches` has been gone through.
    """

    def __init__(
        self,
        session: Session,
        selection: Selection,
        spaces: list[Space],
        by: str,
        bin: int | None,
        settings: Settings,
    ) -> None:
        self._session, self._selection, self._settings = session, selection, settings
        self._by, self._bin, self._group_name = by, bin, group_sql(session, by, bin)
        self._uses = Uses(session, selection, spaces)
        self.notes: list[str] = []
        # Words with enough uses in just one group, described, and how many they have there.
        self._lopsided: dict[str, int] = {}
        # A note for each way in which some word has lost uses.
        self._reductions = set[str]()
        # A single batch is read now and kept, so that a mistake shows before any other work.
        self._only_batch = list(self._read()) if self._uses.is_one_batch else None

    def batches(self) -> Iterator[Grouped]:
        return self._read() if self._only_batch is None else iter(self._only_batch)

    def _read(self) -> Iterator[Grouped]:
        selection, min_uses = self._selection, self._settings.min_uses
        sizes, corpora = Counter[str](), set[str]()
        ungrouped = compared = 0
        wanted = f"{USE_COLUMNS}, {DOCUMENT_KEY}, {self._group_name} AS group_name"
        for selected in self._uses.batches(wanted):
            uses = selected.filter(selected["group_name"].is_valid())
            ungrouped += len(selected) - len(uses)
            corpora.update(uses["corpus"].unique().to_pylist())
            counted = uses["group_name"].value_counts().to_pylist()
            sizes.update({row["values"]: row["counts"] for row in counted})
            grouped = self._grouped(uses, self._frequencies(selected))
            sizes.update(dict.fromkeys(grouped.names, 0))
            compared += len(grouped.words)
            if grouped.words:
                yield grouped

        by, names, notes = self._by, in_order(sizes), list(self._uses.notes)
        if ungrouped:
            lack = by if self._bin is None else f"number or year as {by}"
            notes.append(f"Uses left out for having no {lack}: {ungrouped:,}.")
        if len(names) < 2:
            lacking = "no value" if self._bin is None else "no number or year"
            keys = [] if names else meta_keys(self._session)
            stored = f" The keys of meta are: {abridged(keys, 12)}." if keys else ""
            raise QueryError(
                f"The selected uses have {f'only {names[0]!r}' if names else lacking} for {by}, "
                f"so there is nothing to compare. Select more of them: check {option('corpus')} "
                f"and {option('where')}, or give {option('tokens', 'all')}.{stored}"
            )
        if not compared:
            subject = (
                "No word has" if selection.lemma is None else f"{selection.lemma!r} does not have"
            )
            counts = abridged([f"{name}: {sizes[name]:,}" for name in names], 8)
            problem = f"{subject} {min_uses} uses in each of two groups of {by} ({counts})."
            raise QueryError(
                " ".join([problem, f"Lower {option('min_uses')}, or select more tokens.", *notes])
            )
        if lopsided := sorted(self._lopsided, key=lambda word: -self._lopsided[word]):
            notes.append(
                f"Not compared, for having {min_uses} uses in just one group: "
                f"{abridged(lopsided, 5)}. A lower {option('min_uses')} compares more."
            )
        pooled = [] if by == "corpus" else corpus_notes(corpora)
        groups = f"Groups of {by}: {abridged(names, 8)}."
        self.notes = [groups, *notes, *pooled, *sorted(self._reductions)]

    def _grouped(self, uses: pa.Table, frequencies: Frequencies) -> Grouped:
        selection, min_uses = self._selection, self._settings.min_uses
        names = in_order(uses["group_name"].unique().to_pylist())
        # This goes by the text, since a word that merely lacks vectors in a group is not absent.
        confined = {
            lemma for lemma, cells in frequencies.items() if len({c.group for c in cells}) == 1
        }
        if len(names) == 1 and selection.lemma is not None and confined:
            names = self._all_groups()
        places = pc.index_in(uses["group_name"], pa.array(names, pa.string()))
        groups = places.to_numpy().astype(np.int64)

        words = {}
        for word in group_words(self._session, uses):
            if selection.lemma is None and not any(map(str.isalnum, word.lemma)):
                continue
            word_groups = groups[word.rows]
            sizes = np.bincount(word_groups, minlength=len(names))
            ample = np.flatnonzero(sizes >= min_uses)
            if len(ample) < (1 if word.lemma in confined else 2):
                if len(ample):
                    most_in = f"{sizes.max():,} of {sizes.sum():,} in {names[ample[0]]}"
                    self._lopsided[f"{word.lemma} ({most_in})"] = int(sizes.max())
                continue
            kept = word.rows[np.isin(word_groups, ample)]
            if len(kept) < len(word.rows):
                self._reductions.add(
                    f"A word is compared only among the groups where it has {min_uses} uses."
                )
            if len(kept) > MOST_USES:
                most = max(min_uses, MOST_USES // len(ample))
                random = generator(self._settings.seed, word.lemma)
                parts = [at_most(word.rows[word_groups == g], most, random) for g in ample]
                kept = np.sort(np.concatenate(parts))
                self._reductions.add(
                    f"A word with over {MOST_USES:,} uses is compared on a sample."
                )
            in_text = Counter[str]()
            for cell in frequencies[word.lemma]:
                if word.pos is None or cell.pos in (word.pos, None):
                    in_text[cell.group] += cell.n
            words[replace(word, rows=kept)] = {name: in_text[name] for name in in_order(in_text)}
        return Grouped(uses.append_column("group", [groups]), names, list(words), words)

    def _all_groups(self) -> list[str]:
        """The groups of every word, and not only of the selected lemma."""
        every_word = replace(self._selection, lemma=None, pos=None)
        rows = every_word.pruned_sql(self._session, using=self._group_name)
        names = self._session.query(f"SELECT DISTINCT {self._group_name} FROM ({rows})")
        return in_order(names[0].drop_null().to_pylist())

    def _frequencies(self, uses: pa.Table) -> Frequencies:
        """Counts for the lemmas of `uses`. The text is read only if it has more tokens of them."""
        session, tables = self._session, {"uses": uses, "counts": self._uses.counts}
        spellings = session.query(
            f"SELECT lemma, form, n FROM counts WHERE {LEMMA} IN (SELECT lemma FROM uses)", tables
        )
        rows, group = "uses", self._group_name
        # The account of one word needs them only to know whether another group has it.
        is_needed = (
            self._selection.lemma is None or len(uses["group_name"].drop_null().unique()) < 2
        )
        if is_needed and pc.sum(spellings["n"]).as_py() > len(uses):
            rows = (
                f"(SELECT {LEMMA} AS lemma, sense_pos(pos) AS pos, {group} AS group_name"
                f" FROM ({self._selection.pruned_sql(session, words=spellings, using=group)}))"
            )
        # Rarer lemmas are never compared, and are most of a vocabulary.
        cells = session.query(
            f"SELECT lemma, pos, group_name, count(*) AS n FROM {rows} WHERE group_name IS NOT NULL"
            " GROUP BY lemma, pos, group_name"
            f" QUALIFY sum(n) OVER (PARTITION BY lemma) >= {self._settings.min_uses}",
            tables,
        )
        frequencies: Frequencies = defaultdict(list)
        for lemma, *cell in zip(*(column.to_pylist() for column in cells.columns), strict=True):
            frequencies[lemma].append(_Frequency(*cell))
        return frequencies


SCORES = columns("apd prt jsd excess p_value: double, shares_of model: string, layer: int32")
FINDINGS = columns("score: double, gained lost: string[], only_in transform: string")


@dataclass(frozen=True, eq=False)
class Comparison:
    """`units` and `senses` follow `word.rows`. `scores` has `SCORES` and `FINDINGS`.

    `senses` numbers the senses, -1 being none, or else the clusters: `shares_of` says which.
    `sense_names` has the name of each number.
    """

    word: Word
    units: Matrix
    senses: Ids
    sense_names: dict[int, str]
    scores: dict[str, Any]


def compare_word(
    space: Space,
    transform: Transform,
    group_names: list[str],
    settings: Settings,
    word: Word,
    uses: pa.Table,
    raw: Matrix,
) -> Comparison:
    """`uses` and `raw` are the word's own rows of `Grouped.uses`, and their vectors."""
    matrix = transform(raw)
    places, groups = np.unique(uses["group"].to_numpy(), return_inverse=True)
    units, senses = unit_rows(matrix), codes(uses["sense"])
    has_senses = np.bincount(groups, weights=senses >= 0).min() >= settings.min_uses
    if has_senses:
        names = dict(enumerate(uses["sense"].drop_null().unique().to_pylist()))
    else:
        # The clusters never see the groups, so shuffling the groups remains a fair test.
        random = generator(settings.seed, word.lemma)
        senses = cluster("auto", units, surface_of(uses), 0, random, transform)
        names = {sense: f"{word.lemma}#{sense + 1}" for sense in np.unique(senses).tolist()}
    scores = dict.fromkeys([*SCORES.names, *FINDINGS.names]) | {
        "shares_of": "senses" if has_senses else "clusters",
        "model": space.model,
        "layer": space.layer,
        "transform": transform.name or "none",
    }
    if len(places) == 1:
        scores["only_in"] = group_names[places[0]]
    else:
        documents = codes(uses["document_key"])
        scores |= measure_change(word.lemma, matrix, groups, senses, documents, transform, settings)
        first, last = (senses[(groups == end) & (senses >= 0)] for end in (0, groups.max()))
        scores["gained"] = [names[s] for s in new_senses(first, last, settings.min_uses)]
        scores["lost"] = [names[s] for s in new_senses(last, first, settings.min_uses)]
    return Comparison(word, units, senses, names, scores)


def measure_change(
    lemma: str,
    matrix: Matrix,
    groups: Ids,
    senses: Ids,
    documents: Ids,
    transform: Transform,
    settings: Settings,
) -> dict[str, Any]:
    """One word's distances, their test and its `score`. `transform` is what made the `matrix`."""
    measures, members = distances(matrix, senses), membership(groups[None])
    scores = {name: round(float(of(members)[0]), 12) for name, of in measures.items()}
    tested = measures[settings.measure or "apd"]
    if settings.measure == "jsd" and not (has_sense := senses >= 0).all():
        groups, documents = groups[has_sense], documents[has_sense]
        tested = distances(matrix[has_sense], senses[has_sense])["jsd"]
    test = permutation_test(
        tested,
        groups,
        documents if settings.shuffle == "documents" else None,
        settings.permutations,
        generator(settings.seed, lemma),
    )
    size = scores["apd"] + scores["prt"] if ranks_by_distance(transform, settings) else test.excess
    score = max(size, 0) * test.weight
    return scores | {"excess": test.excess, "p_value": test.p_value, "score": score}


def ranks_by_distance(transform: Transform, settings: Settings) -> bool:
    """Only in a sense space do distances mean the same for every word. Elsewhere excess ranks."""
    return transform.senses is not None and settings.measure is None


def new_senses(before: Ids, after: Ids, min_uses: int) -> list[int]:
    """The senses of `after` that `before` lacks, the commonest first. Each has a sense per use."""
    count = max(before.max(), after.max()) + 1
    earlier, later = np.bincount(before, minlength=count), np.bincount(after, minlength=count)
    expected = later / len(after) * len(before)
    is_absent = (earlier <= _STRAY_SHARE * len(before)) & (
        expected >= _EXPECTED_USES * (1 + earlier)
    )
    new = np.flatnonzero(is_absent & (later >= min_uses))
    return sorted(new.tolist(), key=lambda sense: -later[sense])
