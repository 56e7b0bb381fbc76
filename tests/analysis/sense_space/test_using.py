"""Every command in a sense space, against NumPy on the mapped vectors."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist, cosine, jensenshannon
from scipy.stats import spearmanr
from sklearn import metrics

import sensebase
from sensebase.analysis.induction.auto import CUTS, Cut, Surface, auto
from sensebase.analysis.induction.scores import paired_f
from sensebase.analysis.sense_space.finding import sense_space
from sensebase.errors import InputError, QueryError
from sensebase.schema.arrays import unit_rows
from tests.analysis.induction.planted import planted_units, store_uses
from tests.analysis.sense_space.world import TESTING, store_words, vectors_of
from tests.stores import column, one


@pytest.fixture
def mapped(world):
    """The test words' vectors, mapped by SQL: (words, uses, width)."""
    query = "SELECT sense_space(vector) FROM embeddings WHERE corpus = 'test' ORDER BY token_id"
    return np.array(column(world.db, query)).reshape(len(TESTING), 40, -1)


def clusters(result):
    return [row["cluster"] for row in sorted(result, key=lambda row: row["token_id"])]


def test_auto_uses_it_and_says_so_and_the_papers_methods_do_not(world):
    found = world.db.induce("word12")
    assert clusters(found) == [1] * 28 + [2] * 12
    assert "In the sense space of m, layer 1, learnt from train" in " ".join(found.notes)
    assert set(clusters(world.db.induce("word0"))) == {1}
    assert clusters(world.db.induce("word12", transform="none")) != clusters(found)
    assert list(world.db.induce("word12", k=2)) == list(
        world.db.induce("word12", k=2, transform="none")
    )
    assert clusters(world.db.induce("word12", k=2, transform="senses")) == clusters(found)


def test_scores_on_the_training_words_are_marked(world):
    options = {"transform": "senses", "corpus": "train"}
    seen, unseen = world.db.induce(min_uses=5, **options), world.db.induce(corpus="test")
    lemmas = len(sense_space(session := world.db._store.session(), session.state.space()).lemmas)
    assert {(row["method"], row["seen"]) for row in seen} == {("auto", lemmas), ("one-cluster", 0)}
    assert "fitted on" in " ".join(seen.notes)
    assert set(unseen["seen"]) == {0}
    assert "fitted on" not in " ".join(unseen.notes)
    assert world.db.geometry(**options)["seen"] == [lemmas]
    words = world.db.wsd(train="train", test="train", transform="senses", by="lemma")
    assert sum(row["seen"] == row["n"] for row in words) == lemmas


def test_a_sense_space_that_only_one_compared_layer_has_is_not_used(world, own_copy):
    own_copy.add_vectors(world.ids, world.vectors, model="m", layer=0, dtype="float32")
    options = {"layers": "all", "transform": "auto"}
    for result in (
        own_copy.induce(corpus="test", method=["auto", "kmeans"], seeds=1, layers="all"),
        own_copy.geometry(corpus="test", **options),
        own_copy.wsd(train="test", test="test", **options),
    ):
        assert set(result["transform"]) == {"standardize"}
        assert " ".join(result.notes).count("Not every compared layer has a sense space") == 1
    scored = own_copy.induce(corpus="test", layers="all", against=0)
    assert set(scored["ari_diff"]) == {None, 0}
    assert set(own_copy.induce(corpus="test", layer=1)["transform"]) == {"senses"}


def test_change_ranks_by_the_distances_in_it(world, mapped):
    ranking = world.db.change(by="grouping", corpus="test", permutations=99)
    apd = np.array([cdist(word[:20], word[20:], "cosine").mean() for word in mapped])
    prt = np.array([cosine(word[:20].mean(axis=0), word[20:].mean(axis=0)) for word in mapped])
    order = np.argsort(-apd - prt)
    assert ranking["lemma"] == [list(TESTING)[place] for place in order]
    assert ranking["lemma"][-3:] == ["word8", "word4", "word0"]
    assert ranking["apd"] == pytest.approx(apd[order], abs=1e-5)
    assert ranking["p_value"][0] == 0.01 < 0.05 < ranking["p_value"][-1]
    assert "Ranked by apd + prt" in " ".join(ranking.notes)
    asked = world.db.change(by="grouping", corpus="test", permutations=99, measure="prt")
    assert "Ranked by the excess of prt" in " ".join(asked.notes)


def test_neighbors_in_python_and_sql(world, mapped):
    rows, first = mapped.reshape(240, -1), int(world.ids[0])
    expected = world.ids[np.argsort(-rows @ rows[0])[:6]].tolist()
    found = world.db.neighbors(token_id=first, k=5, corpus="test", transform="senses")
    assert found["token_id"] == expected[1:]
    query = "FROM neighbors(?, 6, condition := 'corpus = ''test''', transform := 'senses')"
    assert column(world.db, query, world.vectors[0].tolist()) == expected


def test_wsd_averages_after_mapping(world, mapped):
    options = {"train": "test", "test": "test", "where": "lemma = 'word20'"}
    found = world.db.predictions(transform="senses", **options)
    means = [mapped[-1, :20].mean(axis=0), mapped[-1, 20:].mean(axis=0)]
    assert all(found["correct"])
    nearest = 1 - cdist(mapped[-1], means, "cosine").min(axis=1)
    assert found["score"] == pytest.approx(nearest, abs=1e-4)


def test_geometry_and_plot(world, mapped):
    spread = world.db.geometry(by="dimension", corpus="test", transform="senses")
    means = [row["mean"] for row in sorted(spread, key=lambda row: row["dimension"])]
    assert means == pytest.approx(mapped.mean(axis=(0, 1)), abs=1e-5)
    x = np.array(world.db.plot("word20", method="pca", transform="senses")["x"])
    assert (x[:20, None] * x[20:] < 0).all()


def test_same_sense(world):
    a, b, c = world.ids[[200, 201, 239]].tolist()
    assert world.db.same_sense(a, b) > 0.9 > 0.1 > world.db.same_sense(a, c)
    assert world.db.same_sense(str(c), np.int64(a)) == pytest.approx(world.db.same_sense(a, c))
    in_sql = column(world.db, f"SELECT same_sense({a}, x) FROM unnest([{b}, NULL, {c}]) t(x)")
    assert in_sql == pytest.approx([world.db.same_sense(a, b), None, world.db.same_sense(a, c)])
    for bad in (1.5, None, -1, True, 10**30):
        with pytest.raises(InputError, match="neither a sentence"):
            world.db.same_sense(a, bad)
    with pytest.raises(QueryError, match="Token 999999 has no vector"):
        world.db.same_sense(a, 999_999)
    with pytest.raises(Exception, match="has 2 dimensions"):
        one(world.db, "SELECT sense_space([1, 2])")


def test_without_a_space(db, cli):
    store_words(db, "c", TESTING)
    said = cli("change", "--by", "grouping", "--permutations", 9, "--format", "csv").err
    assert "standardized" in said
    assert "sensebase learn --train CORPUS --model m --layer 1" in said
    for command in (["induce", "word8", "--transform", "senses"], ["same-sense", 3, 8]):
        assert "There is no sense space for m, layer 1" in cli(*command).err


def surface(count, quoted=()):
    none = np.zeros(count, bool)
    return Surface(none.astype(np.int64), none, np.isin(np.arange(count), quoted))


def test_quotation_marks_make_no_cluster_and_hide_no_sense():
    units, senses = planted_units([30, 30], noise=0.3, shared=0)
    quoted = [*range(4), *range(30, 44)]
    units[quoted] = unit_rows(units[quoted] + 1.8 * planted_units([1], seed=7, shared=0)[0])
    assert metrics.adjusted_rand_score(senses, auto(units, surface(60), Cut())) < 0.8
    assert metrics.adjusted_rand_score(senses, auto(units, surface(60, quoted), Cut())) == 1


@pytest.mark.parametrize(
    ("text", "quoted"),
    [("ein „[Wurm]“", True), ("a `` [worm] ''", True), ("a '[worm]'", True), ("l'[eau]", False)],
)
def test_which_uses_are_quoted(db, text, quoted):
    from sensebase.analysis.induction.words import USE_COLUMNS

    db.ingest([{"text": text}], corpus="c")
    assert (
        one(db, f"SELECT quoted FROM (SELECT {USE_COLUMNS} FROM occurrences WHERE is_target)")
        == quoted
    )


def test_granularity():
    # Two senses with a cosine of 0.54 to each other, and of 0.68 within each.
    cosines = np.kron([[0.68, 0.54], [0.54, 0.68]], np.ones((25, 25))) + 0.32 * np.eye(50)
    units = np.linalg.cholesky(cosines).astype(np.float32)
    counts = [len(set(auto(units, surface(50), cut))) for cut in CUTS.values()]
    assert counts == [1, 2, 2]


def test_granularity_is_only_for_auto(world):
    with pytest.raises(InputError, match="is for auto"):
        world.db.induce("word8", k=2, granularity="fine")


def test_paired_f():
    senses, found = np.random.default_rng(0).integers(3, size=(2, 50))
    first, second = np.triu_indices(50, 1)
    expected = metrics.f1_score(senses[first] == senses[second], found[first] == found[second])
    assert paired_f(senses, found) == pytest.approx(expected)


def test_evaluate_scores_what_the_commands_answer(world):
    db = world.db
    rows = {row["measure"]: row for row in db.evaluate(corpus="test")}
    gold = {w: jensenshannon([20, 0], [20 - sum(s), sum(s)], 2) for w, s in TESTING.items()}
    for name, transform in (("score", None), ("raw", "none")):
        order = db.change(by="grouping", corpus="test", transform=transform)["lemma"]
        expected = spearmanr([gold[word] for word in order], -np.arange(6)).statistic
        assert rows["spearman"][name] == pytest.approx(expected)
        aris = [
            metrics.adjusted_rand_score(senses, clusters(db.induce(word, transform=transform)))
            for word, senses in TESTING.items()
        ]
        assert rows["ari"][name] == pytest.approx(np.mean(aris))
        assert rows["ari_ambiguous"][name] == pytest.approx(np.mean(aris[1:]))
    assert rows["accuracy"]["baseline"] == pytest.approx(100 * (1 - 10 / 40))
    assert all(row["low"] <= row["score"] <= row["high"] for row in rows.values())


def test_evaluate_on_pairs(own_copy):
    # Every fourth judgment contradicts the vectors.
    records = [
        {"text": f"A [w{pair}].", "dataset": "test", "pair": pair}
        | {"same": "TF"[(pair % 2) ^ (pair % 4 == 3)]}
        for pair in range(40)
        for _ in "ab"
    ]
    vectors = np.vstack([vectors_of([0, pair % 2], [4, pair]) for pair in range(40)])
    store_uses(own_copy, records, vectors, corpus="pairs")
    rows = {row["measure"]: row for row in own_copy.evaluate(corpus="pairs")}
    accuracy = rows["accuracy"]
    assert (accuracy["n"], accuracy["score"], accuracy["baseline"]) == (40, 75, 75)
    # The raw cosines have no other dataset to take a threshold from.
    assert accuracy["raw"] is None


def test_one_command_stores_embeds_and_scores(tiny_model, tmp_path):
    (tmp_path / "wic").mkdir()
    (tmp_path / "wic/dev.data.txt").write_text(
        "bank\tN\t1-1\tA bank closed .\tA bank closed .\nbank\tN\t1-1\tA bank .\tTwo banks grew .\n"
    )
    (tmp_path / "wic/dev.gold.txt").write_text("T\nF\n")
    db = sensebase.open(tmp_path / "store", create=True)
    [row] = db.evaluate(tmp_path / "wic", model=tiny_model, progress=False)
    assert (row["corpus"], row["part"], row["measure"], row["score"]) == ("wic", "dev", "auc", 1)
