import json
from itertools import combinations

import numpy as np
import pytest
from scipy import stats
from scipy.spatial.distance import cdist, cosine, jensenshannon

import sensebase
from sensebase import SensebaseError
from sensebase.analysis.change.measures import Shuffler, distances, permutation_test
from sensebase.analysis.change.ranking import benjamini_hochberg
from sensebase.analysis.uses import Embedded
from tests.analysis.induction.planted import planted, store_uses, uses_of

MEASURES = ("apd", "prt", "jsd")


def by_pairs(measure, vectors, senses, groups):
    def between(a, b):
        if measure == "apd":
            return cdist(vectors[a], vectors[b], "cosine").mean()
        if measure == "prt":
            return cosine(vectors[a].mean(axis=0, dtype=float), vectors[b].mean(0, dtype=float))
        shares = (np.bincount(senses[rows & (senses >= 0)], minlength=9) for rows in (a, b))
        return jensenshannon(*shares, base=2) ** 2

    pairs = combinations(np.unique(groups), 2)
    return np.mean([between(groups == a, groups == b) for a, b in pairs])


@pytest.mark.parametrize("measure", MEASURES)
@pytest.mark.parametrize("count", [2, 3, 5])
@pytest.mark.parametrize("dimension", [8, 100])
def test_measures_agree_with_scipy_over_pairs_of_groups(measure, count, dimension):
    vectors, senses = planted([30, 20, 10], dimension=dimension)
    random = np.random.default_rng(count)
    vectors *= random.uniform(0.5, 3, (60, 1))
    senses[::7] = -1
    groups = random.integers(count, size=60)
    found = distances(vectors, senses)[measure](groups[None])[0]
    assert found == pytest.approx(by_pairs(measure, vectors, senses, groups))


@pytest.mark.parametrize("measure", MEASURES)
def test_the_p_value_approaches_that_of_every_possible_grouping(measure):
    vectors, senses = planted([5, 4], noise=1)
    groups = np.array([0, 0, 0, 1, 0, 1, 1, 1, 1])
    every = np.array(
        [
            by_pairs(measure, vectors, senses, np.isin(range(9), chosen))
            for chosen in combinations(range(9), 4)
        ]
    )
    observed = by_pairs(measure, vectors, senses, groups)
    distance = distances(vectors, senses)[measure]
    test = permutation_test(distance, groups, None, 9999, np.random.default_rng(0))
    assert test.p_value == pytest.approx(np.mean(every >= observed - 1e-9), abs=0.01)
    assert test.excess == pytest.approx(observed - every.mean(), abs=0.005)


def test_identical_uses_have_not_changed():
    for distance in distances(np.ones((10, 4), np.float32), np.zeros(10, int)).values():
        groups, random = np.arange(10) // 4, np.random.default_rng(0)
        assert permutation_test(distance, groups, None, 99, random) == (0, 1, 0)


def test_documents_are_shuffled_whole():
    documents = np.repeat(np.arange(9), [3, 1, 2, 4, 1, 2, 2, 3, 1])
    vectors, senses = planted(np.bincount(documents), noise=1)
    every = np.array(
        [
            by_pairs("apd", vectors, senses, np.isin(documents, chosen))
            for chosen in combinations(range(9), 4)
        ]
    )
    groups, random = (documents < 4).astype(int), np.random.default_rng(0)
    observed = by_pairs("apd", vectors, senses, groups)
    test = permutation_test(distances(vectors, senses)["apd"], groups, documents, 9999, random)
    assert test.p_value == pytest.approx(np.mean(every >= observed - 1e-9), abs=0.015)
    assert test.excess == pytest.approx(observed - every.mean(), abs=0.002)


def test_a_document_in_both_groups_is_shuffled_within_itself():
    """Each document has a sense of its own, so no shuffle within them moves the distance."""
    vectors, documents = planted([10] * 8, noise=0)
    groups, random = np.repeat([0, 1] * 8, [9, 1, 1, 9] * 4), np.random.default_rng(0)
    distance = distances(vectors, documents)["apd"]
    assert permutation_test(distance, groups, documents, 99, random).p_value > 0.05
    assert permutation_test(distance, groups, None, 99, random).p_value < 0.05


def test_the_passages_of_a_document_are_shuffled_whole():
    passages = np.repeat(np.arange(9), [3, 1, 2, 4, 1, 2, 2, 3, 1])
    vectors, senses = planted(np.bincount(passages), noise=0.3)
    groups, random = passages % 2, np.random.default_rng(0)
    every = np.array(
        [by_pairs("apd", vectors, senses, np.isin(passages, c)) for c in combinations(range(9), 4)]
    )
    observed = by_pairs("apd", vectors, senses, groups)
    test = permutation_test(distances(vectors, senses)["apd"], groups, 0 * groups, 9999, random)
    assert test.p_value == pytest.approx(np.mean(every >= observed - 1e-9), abs=0.015)


@pytest.mark.parametrize(("change", "fewest", "most"), [(0, 0, 5), (2, 35, 40)])
def test_passages_of_a_document_are_no_finding_but_a_change_is(change, fewest, most):
    """Forty words, in eight documents of four passages that each have a topic and a group."""
    random, documents, findings = np.random.default_rng(0), np.arange(8).repeat(20), 0
    for _ in range(40):
        groups = random.permuted(np.tile([0, 0, 1, 1], (8, 1)), axis=1).repeat(5)
        vectors = random.normal(size=(32, 8)).repeat(5, axis=0) + random.normal(size=(160, 8))
        vectors[:, 0] += change * groups
        distance = distances(vectors, groups)["apd"]
        findings += permutation_test(distance, groups, documents, 99, random).p_value < 0.05
    assert fewest <= findings <= most


def test_the_two_halves_of_one_document_cannot_be_tested():
    vectors, groups = planted([50, 50])
    distance, random = distances(vectors, groups)["apd"], np.random.default_rng(0)
    assert permutation_test(distance, groups, 0 * groups, 99, random).p_value is None


@pytest.mark.parametrize(
    ("sizes", "least_p"),
    [
        *[([1, 1], 1), ([3, 3], 2 / 20), ([3, 4], 1 / 35), ([4, 4], 2 / 70), ([1, 19], 1 / 20)],
        *[([1, 20], 1 / 21), ([1] * 30, 1), ([2, 2, 2], 6 / 90), ([2, 2, 3], 2 / 210)],
    ],
)
def test_a_test_needs_documents_enough_for_a_finding(sizes, least_p):
    groups = np.repeat(np.arange(len(sizes)), sizes)
    shuffler = Shuffler(groups.repeat(2), np.arange(len(groups)).repeat(2))
    assert shuffler.can_test() == (least_p < 0.05)


@pytest.mark.parametrize("count", [1, 2, 50])
def test_q_values_are_scipys(count):
    p_values = np.random.default_rng(count).integers(1, 21, count) / 20
    assert benjamini_hochberg(p_values) == pytest.approx(stats.false_discovery_control(p_values))


def store_documents(db, documents, *, words, changed=()):
    """Each document uses each word five times, in a way of its own. Half are early."""
    records, vectors, random = [], [], np.random.default_rng(0)
    for word in range(words):
        vectors.append(planted([5] * documents, seed=word, noise=0.3)[0])
        vectors[-1][5 * documents // 2 :] += 3 * (word in changed) * random.normal(size=48)
        for document in range(documents):
            period = "late" if document >= documents // 2 else "early"
            records += uses_of(f"w{word}", [0] * 5, period=period, document=f"d{document}")
    store_uses(db, records, np.vstack(vectors))


def test_uses_that_resemble_their_document_are_no_finding_but_a_change_is(db):
    store_documents(db, 16, words=12, changed=[7])
    result = db.change(by="period", permutations=99)
    assert max(db.change(by="period", permutations=99, shuffle="uses")["q_value"]) < 0.05
    assert sum(p < 0.05 for p in result[1:]["p_value"]) <= 1
    # With 99 shuffles alone, its q could not be below 12 / 100.
    assert (result[0]["lemma"], result[0]["q_value"] < 0.05) == ("w7", True)


def test_words_that_need_more_shuffles_are_read_again_without_the_others(db, monkeypatch):
    store_documents(db, 16, words=12, changed=[7])
    options = {"by": "period", "permutations": 99, "transform": "none"}
    expected, read, lemmas = db.change(**options), Embedded._read, []

    def noting(*arguments):
        table = read(*arguments)
        lemmas.extend(table["lemma"].unique().to_pylist())
        return table

    monkeypatch.setattr("sensebase.analysis.uses.BATCH_USES", 200)
    monkeypatch.setattr(Embedded, "_read", noting)
    result = db.change(**options)
    assert (result.table, result.notes) == (expected.table, expected.notes)
    assert lemmas[12:] == ["w7"]


def test_too_few_documents_give_no_p_value(db):
    store_documents(db, 6, words=3, changed=[1])
    result = db.change(by="period")
    assert (result["p_value"], result["q_value"]) == ([None] * 3, [None] * 3)
    assert result[0]["lemma"] == "w1"
    for notes in (result.notes, db.change("w1", by="period").notes):
        assert "no p-value: too few documents" in " ".join(notes)


def test_rare_words_do_not_outrank_a_small_but_certain_change(db):
    random = np.random.default_rng(0)
    periods = [uses_of("moved", [0] * 100, period=period) for period in "ab"]
    vectors = [1 + 0.3 * random.normal(size=(200, 48))]
    vectors[0][100:] += 0.2 * random.normal(size=48)
    for word in range(30):
        periods += [uses_of(f"rare{word}", [0] * 5, period=period) for period in "ab"]
        vectors.append(random.normal(size=(10, 48)))
    store_uses(db, [use for period in periods for use in period], np.vstack(vectors))
    result = db.change(by="period", transform="none", permutations=199)
    assert result[0]["lemma"] == "moved"
    assert result[0]["excess"] < max(result["excess"])


# For each period, the uses of each of two senses.
HISTORY = {
    "mouse": {"900": [12, 0], "1950": [8, 4], "2000": [2, 10]},
    "bank": {"900": [6, 6], "1950": [6, 6], "2000": [6, 6]},
    "oak": {"900": [10, 0], "1950": [10, 0], "2000": [2, 0]},
    "rare": {"900": [8, 0], "1950": [1, 0]},
    "car": {"2000": [7, 0]},
}


def fill(db, *, tagged):
    records, vectors = [], []
    for seed, (lemma, periods) in enumerate(HISTORY.items()):
        vectors.append(planted(np.sum(list(periods.values()), axis=0), seed=seed)[0])
        for sense in (0, 1):
            for period, sizes in periods.items():
                records += uses_of(lemma, [sense] * sizes[sense], tagged=tagged, period=period)
    store_uses(db, records, np.vstack(vectors))
    return db


@pytest.fixture(scope="module")
def history(tmp_path_factory):
    store = tmp_path_factory.mktemp("change") / "store"
    return fill(sensebase.open(store, create=True), tagged=True)


@pytest.mark.parametrize("measure", MEASURES)
def test_the_changed_word_ranks_above_one_that_was_always_ambiguous(history, measure):
    result = history.change(by="period", measure=measure)
    rows = {row["lemma"]: row for row in result}
    assert result[0]["lemma"] == "mouse"
    assert rows["mouse"]["p_value"] < 0.01 < min(rows["bank"]["p_value"], rows["oak"]["p_value"])
    p_values = np.array(result[:3]["p_value"])
    adjusted = p_values * 3 / stats.rankdata(p_values, "max")
    assert result[:3]["q_value"] == pytest.approx([adjusted[p_values >= p].min() for p in p_values])
    assert rows["mouse"]["counts"] == [("900", 12), ("1950", 12), ("2000", 12)]
    assert rows["oak"]["counts"] == [("900", 10), ("1950", 10)]
    assert "rare" not in rows
    assert "just one group: rare (8 of 9 in 900), car (7 of 7 in 2000)." in " ".join(result.notes)

    uses, vectors = history.vectors("lemma = 'mouse'")
    groups = np.array([dict(meta)["period"] for meta in uses["meta"].to_pylist()])
    senses = np.unique(uses["sense"].to_pylist(), return_inverse=True)[1]
    every = history.vectors()[1]
    standardized = (vectors - every.mean(axis=0)) / every.std(axis=0)
    expected = by_pairs(measure, standardized, senses, groups)
    assert rows["mouse"][measure] == pytest.approx(expected, rel=1e-5)
    raw = history.change("mouse", by="period", transform="none")
    assert raw[0][measure] == pytest.approx(by_pairs(measure, vectors, senses, groups))


def test_without_senses_the_shares_are_of_clusters_or_of_labels(db, history):
    fill(db, tagged=False)
    clustered, gold = db.change(by="period")[0], history.change(by="period")[0]
    assert (clustered["shares_of"], gold["shares_of"]) == ("clusters", "senses")
    assert clustered["jsd"] == pytest.approx(gold["jsd"])
    db.label(db.sql("SELECT token_id, 'same' AS label FROM tokens WHERE is_target"), save="s")
    assert db.change(by="period", labels="s")["jsd"] == [0, 0, 0, None]
    assert "afresh" not in " ".join(db.change("mouse", by="period", labels="s").notes)
    db.label([{"token_id": 3, "label": "one"}], save="few")
    assert "clustered afresh" in " ".join(db.change("mouse", by="period", labels="few").notes)


def test_one_lemma_shows_examples_of_each_sense_in_each_group(history, cli):
    arguments = ("change", "mouse", "--by", "period", "--store", history.path)
    rows = json.loads(cli(*arguments, "--examples", 1, "--format", "json").out)
    assert [(row["group"], row["sense"], row["n"]) for row in rows] == [
        *[("900", "mouse%0", 12), ("1950", "mouse%0", 8), ("1950", "mouse%1", 4)],
        *[("2000", "mouse%1", 10), ("2000", "mouse%0", 2)],
    ]
    assert all(row["text"].endswith(f"as {row['sense'][-1]}.") for row in rows)
    assert [row["share"] for row in rows] == [row["n"] / 12 for row in rows]
    ranked = history.change(by="period")[0]
    assert (rows[0]["apd"], rows[0]["p_value"]) == (ranked["apd"], ranked["p_value"])
    assert "[mouse]" in cli(*arguments).out


def test_senses_gained_and_lost_are_named(history):
    rows = {row["lemma"]: (row["gained"], row["lost"]) for row in history.change(by="period")}
    assert rows["mouse"] == (["mouse%1"], [])
    assert rows["bank"] == rows["oak"] == ([], [])
    assert "Gained from 900 to 2000: mouse%1." in " ".join(
        history.change("mouse", by="period").notes
    )
    backwards = history.change(by="-meta['period']::INT")[0]
    assert (backwards["gained"], backwards["lost"]) == ([], ["mouse%1"])


def test_a_word_that_only_one_period_has_is_reported(history):
    ranking = history.change(by="Period")
    last = ranking[-1]
    assert (last["lemma"], last["only_in"], last["counts"]) == ("car", "2000", [("2000", 7)])
    assert last["apd"] is last["score"] is last["q_value"] is None
    assert "car (7 of 7 in 2000)" in " ".join(ranking.notes)
    alone = history.change("car", by="period")
    assert "car occurs in no group but 2000." in alone.notes
    assert alone["citation"] == ["c, 2000"] * 2


def test_a_word_without_vectors_in_a_period_is_not_absent_from_it(db):
    fill(db, tagged=True)
    db.ingest(uses_of("car", [0], period="900"), corpus="unembedded")
    assert "car" not in db.change(by="period")["lemma"]


def test_the_seed_sets_the_shuffles(history):
    first, again, other = (history.change(by="period", seed=seed).table for seed in (1, 1, 2))
    assert first == again != other


def test_corpora_can_be_compared_although_only_one_has_pos(db):
    vectors, _ = planted([6, 6])
    store_uses(db, uses_of("cell", [0] * 6, tagged=False, era="old"), vectors[:6], corpus="a")
    store_uses(db, uses_of("cell", [1] * 6, tagged=False, pos=None), vectors[6:], corpus="b")
    [row] = db.change(by="corpus")
    assert (row["counts"], row["jsd"]) == ([("a", 6), ("b", 6)], 1)
    with pytest.raises(SensebaseError, match="only 'old' for era"):
        db.change(by="era")


def test_a_group_without_targets_is_not_dropped_in_silence(db):
    vectors, _ = planted([6, 6, 6])
    store_uses(db, uses_of("cell", [0] * 6), vectors[:6], corpus="a")
    store_uses(db, uses_of("cell", [1] * 6), vectors[6:12], corpus="b")
    db.ingest([{"text": "cell"}] * 6, corpus="plain")
    options = {"by": "corpus", "where": "form = 'cell'"}
    assert "not targets: 6. tokens='all'" in " ".join(db.change(**options).notes)
    with pytest.raises(SensebaseError, match="not targets: 6"):
        db.change(**options, min_uses=7)


def test_a_group_without_vectors_is_named_as_the_cause(db):
    store_uses(db, uses_of("cell", [0] * 6), planted([6])[0], corpus="a")
    db.ingest(uses_of("cell", [1] * 4), corpus="b")
    with pytest.raises(SensebaseError, match=r"Only 6 of the 10 .* with per='corpus'"):
        db.change("cell", by="corpus")


def test_a_lemmas_senses_come_with_their_glosses(db, cli, tmp_path):
    fill(db, tagged=True)
    dictionary = tmp_path / "own.csv"
    dictionary.write_text("sense,lemma,pos,gloss\nmouse%0,Mouse,,a rodent\nmouse%1,rat,,no\n")
    db.add_inventory(dictionary)
    for result in (db.change("mouse", by="period"), db.geometry(by="sense")):
        glosses = {row["sense"]: row["gloss"] for row in result if row["lemma"] == "mouse"}
        assert glosses == {"mouse%0": "a rodent", "mouse%1": None}
    assert cli("change", "mouse", "--by", "period").out.count("mouse%0  a rodent") == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"by": "era'"}, "choose from: period, corpus"),
        ({"by": "corpus"}, "only 'c' for corpus"),
        ({"by": "period", "lemma": "rare"}, "'rare' does not have 5 uses"),
        ({"by": "period", "measure": "cosine"}, "measure= is 'cosine'"),
        ({"by": "period", "permutations": 0}, "permutations= is 0"),
    ],
)
def test_mistakes_are_explained(history, options, message):
    with pytest.raises(SensebaseError, match=message):
        history.change(**options)
