"""Formulas over token ids, vector arithmetic and a query's own macros."""

import gc
import logging

import numpy as np
import pyarrow as pa
import pytest
from scipy.spatial.distance import cdist, pdist
from sklearn.decomposition import PCA

import sensebase
from sensebase import QueryError
from sensebase.analysis import formulas
from tests.analysis.cca import textbook
from tests.stores import column, one, token_ids, vectors_for

IDS = np.arange(1200)
XS, YS = vectors_for(IDS) * [4, 2, 1, 1, 1, 1] + 1, vectors_for(IDS, seed=1) + vectors_for(IDS)
ALL = "list(token_id ORDER BY token_id)"


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    """1,212 tokens, of which the last 12 have no vector. Layer 1 has XS, and layer 2 YS."""
    db = sensebase.open(tmp_path_factory.mktemp("formulas") / "store", create=True)
    db.ingest([{"text": "a b c d e f g h i j k l"}] * 101, corpus="c", language="en")
    assert token_ids(db).tolist() == list(range(1212))
    for layer, vectors in ((1, XS), (2, YS)):
        for part in (IDS[::2], IDS[1::2]):
            db.add_vectors(part, vectors[part], model="m", layer=layer, dtype="float32")
    return db


@pytest.mark.parametrize("values_at_once", [600, 10**6])
@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        (f"centroid({ALL}, layer := 1)", XS.mean(axis=0)),
        (f"centroid({ALL}, model := 'm', layer := 2)", YS.mean(axis=0)),
        (f"centroid({ALL}, transform := 'center', layer := 1)", np.zeros(6)),
        (f"mev({ALL}, layer := 1)", PCA().fit(XS).explained_variance_ratio_[0]),
        (f"mean_cosine({ALL}, layer := 1)", 1 - pdist(XS, "cosine").mean()),
        (f"apd({ALL}[:50], {ALL}[51:], layer := 1)", cdist(XS[:50], XS[50:], "cosine").mean()),
        (f"pwcca({ALL}, {ALL}, layer := [1, 2])", textbook.pwcca(XS, YS)),
        (f"cka({ALL}, list_reverse({ALL}), layer := 1)", textbook.cka(XS[12:], XS[:11:-1])),
        ("centroid([1205], layer := 1)", None),
        ("centroid([0, 0, 1, NULL], layer := 1)", XS[[0, 0, 1]].mean(axis=0)),
    ],
)
def test_formulas_over_ids(store, monkeypatch, values_at_once, formula, expected):
    monkeypatch.setattr(formulas, "_VALUES_AT_ONCE", values_at_once)
    found = one(store, f"SELECT {formula} FROM tokens LIMIT 1")
    assert found == pytest.approx(expected, abs=1e-4)


def test_groups_of_any_size_get_their_own_vectors(store, monkeypatch, caplog):
    monkeypatch.setattr(formulas, "_VALUES_AT_ONCE", 300)
    groups = (np.sqrt(IDS).astype(int) * 7) % 36
    with caplog.at_level(logging.WARNING):
        means = column(
            store,
            "SELECT centroid(list(token_id), layer := 1) FROM tokens"
            " GROUP BY floor(sqrt(token_id)) * 7 % 36 ORDER BY floor(sqrt(token_id)) * 7 % 36",
        )
    expected = [XS[groups == group].mean(axis=0) for group in np.unique(groups)]
    np.testing.assert_allclose(means, expected, atol=1e-5)
    assert "centroid leaves out the ids that have no vector from m, layer 1" in caplog.text
    by_layer = "SELECT centroid(list(token_id), layer := layer) FROM embeddings GROUP BY layer"
    means = column(store, by_layer + " ORDER BY layer")
    np.testing.assert_allclose(means, [XS.mean(axis=0), YS.mean(axis=0)], atol=1e-5)


def test_clusters_keep_the_places_of_their_ids(store):
    of_vectors = one(store, "SELECT kmeans(?, 2)", XS[[9, 3, 5, 1]].tolist())
    assert one(store, "SELECT kmeans([9, 1205, 3, 5, 1], 2, layer := 1)") == [
        of_vectors[0],
        None,
        *of_vectors[1:],
    ]


def test_principal_components(store):
    query = f"SELECT unnest(principal_components({ALL}, 2, layer := 1), recursive := true)"
    query += " FROM tokens"
    numbers, shares, axes = zip(*store.sql(query).fetchall(), strict=True)
    expected = PCA(2).fit(XS)
    assert numbers == (1, 2)
    np.testing.assert_allclose(shares, expected.explained_variance_ratio_, atol=1e-5)
    np.testing.assert_allclose(axes, expected.components_, atol=1e-4)


def test_vector_arithmetic(store):
    rows = store.sql("""
        SELECT vector_add(a, b), vector_sub(a, b), vector_scale(a, x), norm(a), unit(a)
        FROM (VALUES ([3, 4], [1, 1], 2), ([0, 0, 0], NULL, NULL), (NULL, [1], 1)) t(a, b, x)
    """).fetchall()
    assert rows == [
        ([4, 5], [2, 3], [6, 8], 5, pytest.approx([0.6, 0.8])),
        (None, None, None, 0, [0, 0, 0]),
        (None,) * 5,
    ]
    assert one(store, "SELECT unit(NULL)") is None


def test_a_macro_lasts_for_its_own_query(store):
    macros = """
        CREATE TEMP MACRO cosine(a, b) AS 7;  -- It hides ours.
        CREATE MACRO lengths(word) AS TABLE
            SELECT norm(centroid(list(token_id), layer := 1)) AS length
            FROM tokens WHERE form = word;
    """
    relation = store.sql(macros + "SELECT cosine(1, 2), length FROM lengths('a')")
    assert one(store, "SELECT cosine([1], [1])") == 1
    gc.collect()
    assert relation.fetchall() == [(7, pytest.approx(np.linalg.norm(XS[::12].mean(axis=0))))]
    given = {"t": pa.table({"n": [2]})}
    query = macros + "SELECT cosine(1, 2) * n + ? FROM t"
    assert store.sql(query, [1], tables=given).fetchall() == [(15,)]


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("SELECT vector_add([1, 2], [1])", "vectors of 2 and 1 dimensions"),
        ("SELECT centroid([1], layer := [1, 2])", "Give one layer."),
        ("SELECT centroid(vector, layer := 1) FROM embeddings", "takes a list of ids or of"),
        ("SELECT mev(token_id, layer := 1) FROM tokens", "takes a list of ids or of"),
        ("SELECT centroid([1], layer := 0)", "no word vectors at layer 0"),
        ("SELECT centroid([1], pool := 'cls')", "no cls sentence vectors"),
        ("CREATE TEMP MACRO f(x) AS x", "A macro lasts for one query"),
        ("CREATE TEMP MACRO f(x) AS x; DROP VIEW tokens", "this is a DROP statement"),
        ("CREATE TEMP TABLE macro AS SELECT 1; FROM macro", "one SQL query at a time"),
        ("CREATE MACRO f(x) AS TABLE FROM query(x); FROM f('SELECT 1')", "not available"),
    ],
)
def test_mistakes(store, query, message):
    with pytest.raises(QueryError, match=message):
        store.export(query, store.path.parent / "out.csv")


def test_ids_never_fall_back_on_the_default_model_or_layer(db):
    db.ingest([{"text": "a b c"}], corpus="c", language="en")
    spaces = [("a", 6), ("a", 3), ("b", 3), ("b", 2), ("c", 1)]
    stored = {space: vectors_for(IDS[:3], seed=seed) for seed, space in enumerate(spaces)}
    for (model, layer), vectors in stored.items():
        db.add_vectors(IDS[:3], vectors, model=model, layer=layer, dtype="float32")
    mean = "SELECT centroid(list(token_id){}) FROM embeddings WHERE model = 'b' AND layer = 3"
    for query in (mean, "FROM neighbors(0, 1{})"):
        for too_little in ("", ", layer := 3", ", model := 'a'"):
            with pytest.raises(QueryError, match=r"could stand for .* model :=.* layer :="):
                db.export(query.format(too_little), db.path.parent / "out.csv")
    for enough, space in {
        ", model := 'b', layer := 3": ("b", 3),
        ", layer := 2": ("b", 2),
        ", model := 'c'": ("c", 1),
    }.items():
        assert one(db, mean.format(enough)) == pytest.approx(stored[space].mean(axis=0), abs=1e-6)
