import json
import re
from pathlib import Path

import numpy as np
import pytest
from sklearn.preprocessing import StandardScaler

from sensebase.analysis.geometry import words
from sensebase.analysis.geometry.measures import WITH_INTERVALS
from sensebase.errors import InputError, QueryError
from tests.analysis.geometry import pairwise
from tests.analysis.geometry.corpus import WORDS, add_clustered, add_uses
from tests.stores import save_labels

ESTIMATE = r"against|\w+_(low|high|diff|p)"
DOC = Path(__file__).resolve().parents[3] / "docs" / "reference" / "geometry.md"


@pytest.fixture
def uses(db):
    return add_uses(db, WORDS)


@pytest.fixture
def vectors(db, uses):
    return add_clustered(db, uses)


def assert_has(row, expected, tolerance=1e-9):
    assert {name: row[name] for name in expected} == pytest.approx(expected, abs=tolerance)


def test_every_measure_matches_its_pairwise_definition(db, uses, vectors):
    (row,) = db.geometry()
    expected = pairwise.summary(uses, vectors)
    assert_has(row, expected)
    assert row["top_dims"] == list(np.argsort(-pairwise.cosine_parts(vectors))[:3])
    measures = {name for name in row if not re.fullmatch(ESTIMATE, name)}
    assert measures - set(expected) == {"model", "layer", "transform", "seen", "top_dims"}


@pytest.mark.parametrize("rows", [1, 7, 25])
def test_runs_and_blocks_change_nothing(db, uses, vectors, monkeypatch, rows):
    monkeypatch.setattr(words, "RUN_WORDS", rows)
    monkeypatch.setattr(words, "MOST_HELD_USES", rows + 1)
    assert_has(db.geometry()[0], pairwise.summary(uses, vectors))
    expected = pairwise.words(uses, vectors)
    for row in db.geometry(by="lemma"):
        assert_has(row, expected[row["lemma"], row["pos"]])


def test_a_words_uses_may_lie_in_files_of_both_precisions(db, uses, vectors):
    rounded = vectors.astype(np.float16).astype(np.float64)
    ids = db.vectors()[0]["token_id"].to_numpy()
    for start, dtype in enumerate(["float16", "float32", "float16"]):
        db.add_vectors(ids[start::3], rounded[start::3], model="mixed", layer=0, dtype=dtype)
    assert_has(db.geometry(model="mixed")[0], pairwise.summary(uses, rounded))


def test_intervals_of_the_whole_space_are_those_of_measuring_resampled_words(db):
    random = np.random.default_rng(0)
    uses = add_uses(db, [(f"w{n}", "NOUN", ["a"], random.integers(1, 8)) for n in range(150)])
    vectors = add_clustered(db, uses, dimension=4) * [3, 1, 1, 1]
    db.add_vectors([use["id"] for use in uses], vectors, model="m", layer=2, dtype="float32")
    of_words = [vectors[[use["word"][0] == f"w{n}" for use in uses]] for n in range(150)]

    def measure(matrix):
        norms, variances = np.linalg.norm(matrix, axis=1), np.linalg.eigvalsh(np.cov(matrix.T))
        cosine = np.sum((matrix / norms[:, None]).mean(axis=0) ** 2)
        return (
            norms.mean(),
            np.linalg.norm(matrix.mean(axis=0)),
            variances[-1] / sum(variances),
            cosine,
        )

    draws = random.integers(150, size=(1000, 150))
    resampled = np.array([measure(np.vstack([of_words[n] for n in draw])) for draw in draws])
    other, row = db.geometry(layers="1-2", against=1)
    for name, values in zip(WITH_INTERVALS, resampled.T, strict=True):
        expected = np.quantile(values, [0.025, 0.975])
        bounds = row[f"{name}_low"], row[f"{name}_high"]
        assert bounds == pytest.approx(expected, abs=0.12 * np.ptp(expected)), name
        assert row[f"{name}_diff"] == pytest.approx(row[name] - other[name])
    assert row["mev_p"] == 0.001
    assert db.geometry(layer=2, transform="center")["anisotropy_low"] == [None]


def test_by_sense(db, uses, vectors):
    result, expected = db.geometry(by="sense"), pairwise.senses(uses, vectors)
    assert len(result) == len(expected)
    assert result["n"] == sorted(result["n"], reverse=True)
    for row in result:
        sense = expected[row["lemma"], row["pos"], row["sense"]]
        assert_has(row, {"mean_vec_norm": np.linalg.norm(sense.pop("vector")), **sense})


def test_by_lemma(db, uses, vectors):
    result, expected = db.geometry(by="lemma"), pairwise.words(uses, vectors)
    senses = pairwise.senses(uses, vectors)
    assert len(result) == len(expected)
    for row in result:
        word = row["lemma"], row["pos"]
        own = [sense for key, sense in senses.items() if key[:2] == word]
        means = {name: pairwise.mean(s[name] for s in own) for name in ("int_sim", "ext_sim")}
        assert_has(row, {**expected[word], **means, "senses": len(own)})


def test_by_dimension(db, vectors):
    parts, variances = pairwise.cosine_parts(vectors), vectors.var(axis=0)
    result, order = db.geometry(by="dimension"), np.argsort(-parts)
    assert result["dimension"] == list(order)
    assert result["anisotropy"] == pytest.approx(parts[order])
    assert result["mean"] == pytest.approx(vectors.mean(axis=0)[order])
    assert result["std"] == pytest.approx(vectors.std(axis=0)[order])
    assert result["variance_share"] == pytest.approx(variances[order] / variances.sum())


def test_zero_vectors_count_in_norms_but_in_no_pair(db, uses, vectors, caplog):
    vectors[::5] = 0
    db.add_vectors([use["id"] for use in uses], vectors, model="z", layer=1, dtype="float32")
    assert_has(db.geometry(model="z")[0], pairwise.summary(uses, vectors))
    assert "14 left out" in caplog.text


def test_a_large_mean_costs_no_precision(db, uses, vectors):
    far = (vectors + 1e5).astype(np.float32)
    db.add_vectors([use["id"] for use in uses], far, model="far", layer=1, dtype="float32")
    centred = pairwise.summary(uses, far.astype(np.float64) - 1e5)
    expected = {name: centred[name] for name in ("mev", "word_mev", "isoscore")}
    assert_has(db.geometry(model="far")[0], expected)


def test_a_static_embedding_has_no_variance_within_a_word(db, uses):
    static = [np.random.default_rng(len(use["word"][0])).normal(size=8) for use in uses]
    db.add_vectors([use["id"] for use in uses], static, model="static", layer=0)
    assert_has(db.geometry()[0], {"word_mev": None, "self_sim": 1, "int_sim": 1, "gap": 0})
    assert set(db.geometry(by="lemma", transform="abtt")["mev"]) == {None}


def test_one_token_has_a_norm_and_little_else(db, vectors):
    (row,) = db.geometry(where="lemma = 'rare'")
    assert row["avg_norm"] == pytest.approx(row["mean_vec_norm"])
    undefined = ("mev", "anisotropy", "isoscore", "int_sim", "ext_sim", "gap", "top_dims")
    assert [row[name] for name in undefined] == [None] * len(undefined)


def test_a_transform_is_fitted_on_the_selected_tokens(db, uses, vectors):
    kept = [row for row, use in enumerate(uses) if use["word"][0] != "oak"]
    scaled = StandardScaler().fit_transform(vectors[kept])
    (row,) = db.geometry(where="lemma <> 'oak'", transform="standardize")
    assert_has(row, pairwise.summary([uses[i] for i in kept], scaled), 1e-5)
    assert row["transform"] == "standardize"


def test_spaces_are_compared_on_the_tokens_they_share(db, uses, vectors, caplog):
    other = add_clustered(db, uses[5:], model="other", layer=3, dimension=11, seed=1)
    first, second = db.geometry(model=["m", "other"])
    assert [(row["model"], row["layer"]) for row in (first, second)] == [("m", 1), ("other", 3)]
    assert_has(first, pairwise.summary(uses[5:], vectors[5:]))
    assert_has(second, pairwise.summary(uses[5:], other))
    assert f"5 of the {len(uses)}" in caplog.text


def test_targets_are_the_default_only_where_there_are_any(db, uses, vectors):
    others = [
        row[0] for row in db.sql("SELECT token_id FROM tokens WHERE NOT is_target").fetchall()
    ]
    noise = np.random.default_rng(0).normal(size=(len(others), 12))
    db.add_vectors(others, noise, model="m", layer=1)
    targets, everything = db.geometry()[0], db.geometry(tokens="all")[0]
    assert (targets["n"], everything["n"]) == (len(uses), len(uses) + len(others))
    assert everything["ext_sim"] == pytest.approx(targets["ext_sim"])
    untagged = db.geometry(where="form = 'the'")
    assert_has(untagged[0], {"n": len(uses), "words": 1, "senses": 0, "int_sim": None})
    assert "no senses" in " ".join(untagged.notes)
    with pytest.raises(QueryError, match="tokens='all'"):
        db.geometry(where="form = 'the'", tokens="targets")


def test_a_label_set_stands_in_for_gold(db, uses, vectors):
    relabelled = [{**use, "senses": ["ab"[i % 2]] if i % 7 else []} for i, use in enumerate(uses)]
    labels = [next(iter(use["senses"]), None) for use in relabelled]
    save_labels(db._store.log, "mine", [use["id"] for use in uses], labels)
    assert_has(db.geometry(labels="mine")[0], pairwise.summary(relabelled, vectors))


def test_mistakes_are_named(db, vectors, tmp_path):
    for options, error, message in [
        ({"by": "word"}, InputError, "'word'"),
        ({"tokens": "none"}, InputError, "'none'"),
        ({"transform": "pca"}, InputError, "'pca'"),
        ({"layer": 1, "layers": 1}, InputError, "not both"),
        ({"plot": tmp_path / "a.txt"}, InputError, r"\.png"),
        ({"plot": tmp_path / "a.png", "by": "sense"}, InputError, "by='sense'"),
        ({"where": "lemma = 'unicorn'"}, QueryError, "No token is selected"),
        ({"where": "form = 'the'"}, QueryError, "db.embed.model='m'"),
        ({"where": "sense IS NULL", "by": "sense"}, QueryError, "labels="),
    ]:
        with pytest.raises(error, match=message):
            db.geometry(**options)


def test_the_command_compares_layers_and_shows_its_sql(db, cli, uses, vectors, tmp_path):
    lower = add_clustered(db, uses, layer=0, seed=2)
    image = tmp_path / "layers.png"
    run = cli("geometry", "--layers", "all", "--plot", image, "--show-sql", "--format", "json")
    for row, matrix in zip(json.loads(run.out), (lower, vectors), strict=True):
        assert_has(row, pairwise.summary(uses, matrix))
    assert image.read_bytes().startswith(b"\x89PNG")
    choosing = run.err.split(";\n")[0]
    assert [row[0] for row in db.sql(choosing).fetchall()] == [use["id"] for use in uses]
    assert max(map(len, cli("geometry", "--layers", "all").out.splitlines())) <= 80


def test_the_definitions_as_plain_sql_agree_with_the_command(db, cli):
    model = "google-bert/bert-base-cased"
    nouns = [word for word in WORDS if word[1] != "PROPN"]
    for corpus in ("semcor", "other"):
        uses = add_uses(db, nouns, corpus)
        for layer in (12, 11):
            add_clustered(db, uses, model=model, layer=layer, seed=layer + len(corpus))

    def rows(*arguments):
        return json.loads(cli(*arguments, "--format", "json").out)

    norms, similarities, pairs = Path(__file__).with_name("measures.sql").read_text().split(";")
    (command,) = rows("geometry", "--corpus", "semcor")
    for query in (norms, similarities):
        assert_has(command, db.sql(query).to_arrow_table().to_pylist()[0], 1e-5)
    senses = rows("geometry", "--corpus", "semcor", "--by", "sense")
    foot = [row for row in senses if (row["lemma"], row["pos"]) == ("foot", "NOUN")]
    foot.sort(key=lambda row: row["sense"])
    for row, expected in zip(foot, db.sql(pairs).to_arrow_table().to_pylist(), strict=True):
        assert_has(row, expected, 1e-5)
    measures = [name for name in command if not re.fullmatch(ESTIMATE, name)]
    assert not [name for name in measures if name not in DOC.read_text("utf-8")]
