"""Each word's uses in their groups, and the word compared across them."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sensebase.analysis.change.groups import group_sql, in_order, meta_keys
from sensebase.analysis.change.measures import distances, permutation_test
from sensebase.analysis.induction.methods import Method, sample_rows
from sensebase.analysis.induction.words import MOST_USES, USE_COLUMNS, Word, generator, group_words
from sensebase.analysis.transforms import Transform
from sensebase.analysis.uses import Study, Uses, corpus_notes
from sensebase.errors import QueryError
from sensebase.messages import abridged, option
from sensebase.schema.arrays import Ids, Matrix, codes, unit_rows
from sensebase.schema.choices import ChangeMeasure, Shuffle
from sensebase.schema.views import LEMMA

# Two files may each have a "chapter 1". Text without documents is shuffled by sentences.
DOCUMENT_KEY = (
    "if(coalesce(document, '') = '', hash(sentence_id), hash(corpus, source, document))"
    " AS document_key"
)
# A sense is absent from a group if it has at most this share there, which allows for a stray label.
_STRAY_SHARE = 0.01
# And if so many uses were to be expected: by chance, none turns up only one time in twenty.
_EXPECTED_USES = 3

Row = dict[str, Any]
# For each lemma: (POS, group, its tokens in the text, with or without vectors).
Frequencies = dict[str, list[tuple[str, str, int]]]


@dataclass(frozen=True)
class Settings:
    """The options of `change` that bear on one word. `measure` is None unless the user gave one."""

    measure: ChangeMeasure | None = None
    shuffle: Shuffle = "documents"
    permutations: int = 999
    min_uses: int = 5
    seed: int = 0


@dataclass
class _Tally:
    """What the batches so far held. `lopsided` words have enough uses in just one group."""

    group_sizes: Counter[str | None] = field(default_factory=Counter)
    lopsided: Counter[str] = field(default_factory=Counter)
    corpora: set[str] = field(default_factory=set)
    compared: int = 0
    is_sampled: bool = False


class GroupedUses:
    """The selected uses in their groups. `batches` ends by setting `description` and `notes`."""

    def __init__(self, study: Study, by: str, bin: int | None) -> None:
        self.study, self.session, self.selection = study, study.session, study.selection
        self._by, self._bin, self._group_name = by, bin, group_sql(self.session, by, bin)
        self._uses = Uses(self.session, self.selection, study.spaces)
        self.description, self.notes = "", list[str]()

    def batches(
        self, settings: Settings, lemmas: Sequence[str] = ()
    ) -> Iterator[tuple[pa.Table, dict[Word, Row]]]:
        """Uses with their `group_name` and its rank `group`, and the words to compare in them.

        A second pass may name the `lemmas` that it needs, so as not to read all the others again.
        """
        tally = _Tally()
        wanted = f"{USE_COLUMNS}, {DOCUMENT_KEY}, {self._group_name} AS group_name"
        for selected in self._uses.batches(wanted, lemmas):
            counted = selected["group_name"].value_counts().to_pylist()
            tally.group_sizes.update({row["values"]: row["counts"] for row in counted})
            uses = selected.filter(selected["group_name"].is_valid())
            tally.corpora.update(uses["corpus"].unique().to_pylist())
            names = pa.array(in_order(uses["group_name"].unique().to_pylist()), pa.string())
            uses = uses.append_column("group", pc.index_in(uses["group_name"], names))
            in_text = self._frequencies(selected, settings.min_uses)
            yield uses, dict(self._words(uses, names.to_pylist(), in_text, settings, tally))
        if not lemmas:
            self._conclude(tally, settings.min_uses)

    def _words(
        self,
        uses: pa.Table,
        names: list[str],
        in_text: Frequencies,
        settings: Settings,
        tally: _Tally,
    ) -> Iterator[tuple[Word, Row]]:
        """Each word with only its compared rows, and the columns that name and count it."""
        groups, is_ranking = uses["group"].to_numpy(), self.selection.lemma is None
        for word in group_words(self.session, uses):
            sizes = np.bincount(groups[word.rows])
            ample = np.flatnonzero(sizes >= settings.min_uses)
            if not len(ample) or (is_ranking and not any(map(str.isalnum, word.lemma))):
                continue
            if len(ample) == 1:
                # A word that merely lacks vectors in the other groups is not absent from them.
                is_elsewhere = len({group for _, group, _ in in_text[word.lemma]}) > 1
                if is_elsewhere or is_ranking:
                    most = f"{sizes.max():,} of {sizes.sum():,} in {names[ample[0]]}"
                    tally.lopsided[f"{word.lemma} ({most})"] = sizes.max()
                if is_elsewhere:
                    continue
            parts = [word.rows[groups[word.rows] == group] for group in ample]
            if sizes[ample].sum() > MOST_USES:
                each = max(settings.min_uses, MOST_USES // len(ample))
                random, tally.is_sampled = generator(settings.seed, word.lemma), True
                parts = [rows[sample_rows(len(rows), each, random)] for rows in parts]
            frequencies = Counter[str]()
            for pos, group, count in in_text[word.lemma]:
                if word.pos is None or pos in (word.pos, None):
                    frequencies[group] += count
            row = {
                "lemma": word.lemma,
                "pos": word.pos,
                "n": sum(map(len, parts)),
                "counts": [(names[g], len(rows)) for g, rows in zip(ample, parts, strict=True)],
                "frequencies": [(name, frequencies[name]) for name in in_order(frequencies)],
            }
            tally.compared += 1
            yield replace(word, rows=np.sort(np.concatenate(parts))), row

    def _conclude(self, tally: _Tally, min_uses: int) -> None:
        by, lemma, sizes = self._by, self.selection.lemma, tally.group_sizes
        names, notes = in_order(filter(None, sizes)), [*self._uses.notes]
        lacking = f"no {'value' if self._bin is None else 'number or year'} for {by}"
        if len(names) < 2 and not (lemma and tally.compared):
            advice = f"Check {option('corpus')} and {option('where')}."
            if not names:
                advice += f" The keys of meta are: {', '.join(meta_keys(self.session))}."
            elif self._uses.sampling_notes:
                advice = f"Embed some uses of each group, with {option('per', by)}."
            raise QueryError(
                f"The selected uses have {f'only {names[0]!r} for {by}' if names else lacking}, "
                f"so there is nothing to compare. {' '.join([*notes, advice])}"
            )
        if sizes[None]:
            notes.append(f"Uses left out for having {lacking}: {sizes[None]:,}.")
        if not tally.compared:
            subject = "No word has" if lemma is None else f"{lemma!r} does not have"
            counts = abridged([f"{name}: {sizes[name]:,}" for name in names], 8)
            raise QueryError(
                f"{subject} {min_uses} uses in each of two groups of {by} ({counts}). Lower "
                f"{option('min_uses')}, or select more tokens. {' '.join(notes)}".strip()
            )
        if tally.lopsided:
            listed = abridged([word for word, _ in tally.lopsided.most_common()], 5)
            enough = f"{min_uses} {'embedded ' if self._uses.sampling_notes else ''}uses"
            notes.append(f"Not compared, for having {enough} in just one group: {listed}.")
        if tally.is_sampled:
            notes.append(f"A word with over {MOST_USES:,} uses is compared on a sample.")
        self.description = f"the groups of {by} ({abridged(names, 8)})"
        self.notes = notes + ([] if by == "corpus" else corpus_notes(tally.corpora))

    def _frequencies(self, uses: pa.Table, least: int) -> Frequencies:
        session, tables = self.session, {"uses": uses, "counts": self._uses.counts}
        spellings = session.query(
            f"SELECT lemma, form, n FROM counts WHERE {LEMMA} IN (SELECT lemma FROM uses)", tables
        )
        rows, group = "uses", self._group_name
        # The account of one word needs the text only to know whether another group has the word.
        is_needed = not self.selection.lemma or len(uses["group_name"].drop_null().unique()) < 2
        if is_needed and pc.sum(spellings["n"]).as_py() > len(uses):
            rows = (
                f"(SELECT {LEMMA} AS lemma, sense_pos(pos) AS pos, {group} AS group_name"
                f" FROM ({self.selection.pruned_sql(session, words=spellings, using=group)}))"
            )
        # Rarer lemmas are never compared, and are most of a vocabulary.
        cells = session.rows(
            f"SELECT lemma, pos, group_name, count(*) AS n FROM {rows} WHERE group_name IS NOT NULL"
            f" GROUP BY lemma, pos, group_name QUALIFY sum(n) OVER (PARTITION BY lemma) >= {least}",
            tables,
        )
        frequencies = defaultdict(list)
        for lemma, pos, name, count in cells:
            frequencies[lemma].append((pos, name, count))
        return frequencies


class Comparison(NamedTuple):
    """A word's `scores`, and each use's place in `names`: its sense or else cluster, or -1."""

    scores: Row
    senses: Ids
    names: list[str]


def compare_word(
    transform: Transform, settings: Settings, uses: pa.Table, raw: Matrix
) -> Comparison:
    """From one word's rows of a batch of `GroupedUses`, and their vectors."""
    matrix, senses = transform(raw), codes(uses["sense"])
    groups = np.unique(uses["group"].to_numpy(), return_inverse=True)[1]
    scores: Row = {"shares_of": "senses", "transform": transform.name or "none"}
    names = uses["sense"].drop_null().unique().to_pylist()
    if np.bincount(groups, weights=senses >= 0).min() < settings.min_uses:
        # The clusters never see the groups, so shuffling the groups remains a fair test.
        senses = Method(seed=settings.seed).cluster(uses, unit_rows(matrix), transform)
        names = [f"{uses['lemma'][0]}#{sense + 1}" for sense in range(senses.max() + 1)]
        scores["shares_of"] = "clusters"
    if not groups.any():
        return Comparison(scores | {"only_in": uses["group_name"][0].as_py()}, senses, names)
    scores |= measure_change(transform, settings, uses, matrix, groups, senses)
    first, last = (senses[(groups == end) & (senses >= 0)] for end in (0, groups.max()))
    scores["gained"] = [names[sense] for sense in new_senses(first, last, settings.min_uses)]
    scores["lost"] = [names[sense] for sense in new_senses(last, first, settings.min_uses)]
    return Comparison(scores, senses, names)


def measure_change(
    transform: Transform,
    settings: Settings,
    uses: pa.Table,
    matrix: Matrix,
    groups: Ids,
    senses: Ids,
) -> Row:
    """One word's distances, their test and its `score`. `transform` is what made the `matrix`."""
    measures, documents = distances(matrix, senses), codes(uses["document_key"])
    scores = {name: round(float(of(groups[None])[0]), 12) for name, of in measures.items()}
    tested = measures[settings.measure or "apd"]
    if settings.measure == "jsd" and not (has_sense := senses >= 0).all():
        groups, documents = groups[has_sense], documents[has_sense]
        tested = distances(matrix[has_sense], senses[has_sense])["jsd"]
    random = generator(settings.seed, uses["lemma"][0].as_py())
    dealt = documents if settings.shuffle == "documents" else None
    test = permutation_test(tested, groups, dealt, settings.permutations, random)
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
