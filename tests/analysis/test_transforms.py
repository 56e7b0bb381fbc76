import numpy as np
import pytest
from sklearn.decomposition import PCA
from sklearn.preprocessing import StandardScaler

from sensebase.analysis.transforms import FITTED, Moments, Transform, fit_transform
from sensebase.errors import InputError, QueryError


@pytest.fixture
def stored(db):
    """Stores a matrix, and gives its vectors, its ids and the values as stored."""

    def store(matrix, dtype="float32"):
        db.ingest([{"text": "a " * 49 + "[b]"}] * (len(matrix) // 50 + 1), corpus="c")
        ids = db.sql("SELECT token_id FROM tokens ORDER BY 1").fetchnumpy()["token_id"]
        ids = ids[: len(matrix)]
        db.add_vectors(ids, matrix, model="m", layer=1, dtype=dtype)
        session = db._store.session()
        return session.vectors(session.state.space()), ids, matrix.astype(dtype).astype(np.float32)

    return store


def correlated(rows, dimension):
    rng = np.random.default_rng(0)
    return rng.normal(size=(rows, dimension)) @ rng.normal(size=(dimension, dimension)) + 5


def reference(name, train, test):
    if name in ("center", "standardize"):
        return StandardScaler(with_std=name == "standardize").fit(train).transform(test)
    if name == "abtt":
        top = PCA(max(1, train.shape[1] // 100), svd_solver="full").fit(train)
        return test - top.inverse_transform(top.transform(test))
    white = PCA(whiten=True).fit(train)
    return white.transform(test) @ white.components_ * np.sqrt(len(train) / (len(train) - 1))


def test_each_matches_scikit_learn_fitted_on_the_training_rows_alone(stored):
    matrix = correlated(300, 10)
    matrix[200:] += 7
    vectors, ids, matrix = stored(matrix)
    train, test = matrix[:200].astype(np.float64), matrix[200:]
    for name in FITTED:
        transform, before = fit_transform(name, vectors, ids[:200]), test.copy()
        result = transform(test)
        assert result.dtype == np.float32
        np.testing.assert_allclose(result, reference(name, train, test.astype(float)), atol=1e-3)
        np.testing.assert_array_equal(test, before)
        mean = transform(test.mean(axis=0, keepdims=True))
        np.testing.assert_allclose(mean[0], result.mean(axis=0), atol=1e-3)


def test_abtt_removes_a_component_per_hundred_dimensions(stored):
    vectors, ids, matrix = stored(correlated(300, 250))
    expected = reference("abtt", matrix.astype(float), matrix.astype(float))
    np.testing.assert_allclose(fit_transform("abtt", vectors, ids)(matrix), expected, atol=1e-3)


@pytest.mark.parametrize("dtype", ["float16", "float32"])
@pytest.mark.parametrize("largest_gain", [2, 2000])
def test_whitening_cuts_the_null_direction_of_layer_norm_and_no_other(stored, dtype, largest_gain):
    raw = np.random.default_rng(0).normal(size=(400, 16))
    normed = (raw - raw.mean(axis=1, keepdims=True)) / raw.std(axis=1, keepdims=True)
    gains = np.append(np.linspace(0.2, 1, 15), largest_gain)
    vectors, ids, matrix = stored(normed * gains + 0.5, dtype)
    white = fit_transform("whiten", vectors, ids)(matrix)
    variances = np.linalg.eigvalsh(np.cov(white.T, bias=True))
    np.testing.assert_allclose(variances, [0] + [1] * 15, atol=1e-3)


def test_a_constant_dimension_becomes_zero(stored):
    matrix = correlated(60, 5)
    matrix[:, 2] = 0.1
    vectors, ids, matrix = stored(matrix)
    for name in FITTED:
        assert np.abs(fit_transform(name, vectors, ids)(matrix)[:, 2]).max() < 1e-6


def test_too_few_rows_and_unknown_names(stored, caplog):
    vectors, ids, matrix = stored(correlated(6, 10))
    with pytest.raises(InputError, match=r"'zca'.*whiten"):
        fit_transform("zca", vectors, ids)
    with pytest.raises(QueryError, match="at least 2"):
        fit_transform("center", vectors, ids[:1])
    with pytest.raises(QueryError, match="leave nothing"):
        fit_transform("abtt", vectors, ids[:2])
    assert np.linalg.matrix_rank(fit_transform("whiten", vectors, ids)(matrix), tol=1e-3) == 5
    assert "only 6 vectors" in caplog.text


def test_none_is_the_identity_and_reads_nothing():
    matrix = correlated(3, 4).astype(np.float32)
    np.testing.assert_array_equal(Transform()(matrix), matrix)


def test_moments_do_not_depend_on_the_batches():
    matrix, moments = correlated(50, 4) + 1e7, Moments(4)
    for batch in np.split(matrix, [0, 1, 20, 20]):
        moments.add(batch)
    np.testing.assert_allclose(moments.mean, matrix.mean(axis=0))
    np.testing.assert_allclose(moments.variances, matrix.var(axis=0))
    np.testing.assert_allclose(moments.covariance, np.cov(matrix.T, bias=True))
