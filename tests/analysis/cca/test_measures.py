import numpy as np
import pytest
from scipy.linalg import hadamard
from scipy.stats import ortho_group
from threadpoolctl import threadpool_limits

from sensebase import InputError, QueryError
from sensebase.analysis.cca import formulas as cca
from sensebase.analysis.cca import measures as scores
from sensebase.analysis.cca.measures import check_rows, find_measure
from sensebase.output.figures import panel_grid
from sensebase.output.similarity import draw_heat_map
from tests.analysis.cca import textbook

ALL = list(textbook.MEASURES)


def score(metric, x, y, shared_axes=True):
    measure = find_measure(metric, shared_axes=shared_axes)
    return measure.score(*(measure.prepare(np.asarray(z, np.float32)) for z in (x, y)))


def related(n, widths, seed=0, noise=1.0):
    """Two views of the same few causes, with uneven neurons and means far from zero."""
    rng = np.random.default_rng(seed)
    causes = rng.normal(size=(n, 5))
    views = (causes @ rng.normal(size=(5, d)) + noise * rng.normal(size=(n, d)) for d in widths)
    return [(v * rng.lognormal(size=v.shape[1]) + 3).astype(np.float32) for v in views]


def layer_norm(x, seed):
    rng = np.random.default_rng(seed)
    unit = (x - x.mean(axis=1, keepdims=True)) / x.std(axis=1, keepdims=True)
    return unit * rng.uniform(0.5, 2, x.shape[1]) + rng.normal(size=x.shape[1])


@pytest.mark.parametrize("metric", ALL)
def test_both_directions_agree_with_the_definition(metric):
    x, y = related(150, (20, 20))
    y = x + y / 2
    plain = textbook.MEASURES[metric]
    assert score(metric, x, y) == pytest.approx((plain(x, y), plain(y, x)), abs=1e-5)


@pytest.mark.parametrize("metric", ALL[:-1])
def test_unequal_widths_agree_with_the_definition(metric):
    x, y = related(120, (7, 30))
    plain = textbook.MEASURES[metric]
    assert score(metric, x, y) == pytest.approx((plain(x, y), plain(y, x)), abs=1e-5)
    assert score(metric, y, x) == pytest.approx((plain(y, x), plain(x, y)), abs=1e-5)


def test_pwcca_of_384_against_768_both_ways():
    x, y = related(1600, (384, 768))
    expected = textbook.pwcca(x, y), textbook.pwcca(y, x)
    assert abs(expected[0] - expected[1]) > 1e-4
    assert score("pwcca", x, y) == pytest.approx(expected, abs=1e-5)
    assert score("pwcca", y, x) == pytest.approx(expected[::-1], abs=1e-5)


@pytest.mark.parametrize("noise", [0.1, 1, 100])
def test_pwcca_of_wide_sides_from_nearly_equal_to_unrelated(noise):
    x, y = related(700, (300, 300))
    y = x + noise * y
    expected = textbook.pwcca(x, y), textbook.pwcca(y, x)
    # Where correlations nearly tie, rounding turns their variates, and so moves the weights.
    assert score("pwcca", x, y) == pytest.approx(expected, abs=1e-4)


def test_pwcca_by_hand_with_a_correlation_of_exactly_zero():
    u, v, w, z = hadamard(8)[1:5] * 1.1
    x, y = np.c_[3 * u, v], np.c_[0.6 * u + 0.8 * w, 4 * z]
    assert score("pwcca", x, y) == pytest.approx((3 * 0.6 / 4, 0.6 / 5), abs=1e-6)
    assert score("cca", x, y)[0] == pytest.approx(0.3, abs=1e-6)


def test_cca_is_invariant_under_invertible_maps():
    x, y = related(200, (12, 9))
    rng = np.random.default_rng(1)
    mapped_x, mapped_y = x @ rng.normal(size=(12, 12)) + 7, y @ rng.normal(size=(9, 9)) - 2
    assert score("cca", mapped_x, mapped_y) == pytest.approx(score("cca", x, y), abs=1e-4)
    assert score("pwcca", x, mapped_x) == pytest.approx((1, 1), abs=1e-4)
    # The weights come from the first side's own neurons, so only the second may be mapped.
    assert score("pwcca", x, mapped_y)[0] == pytest.approx(score("pwcca", x, y)[0], abs=1e-4)


@pytest.mark.parametrize("metric", ["svcca", "cka", "debiased-cka"])
def test_rotation_changes_nothing(metric):
    x, y = related(200, (12, 9))
    turned = x @ ortho_group.rvs(12, random_state=0)
    assert score(metric, turned, y) == pytest.approx(score(metric, x, y), abs=1e-5)


@pytest.mark.parametrize("metric", ALL)
@pytest.mark.parametrize("scale", [1e-25, 1e25])
def test_scale_changes_nothing(metric, scale):
    x, y = related(100, (8, 8))
    assert score(metric, x * scale, y * scale) == pytest.approx(score(metric, x, y), abs=1e-5)


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_the_direction_that_layer_norm_removes_is_cut(dtype):
    x, y = (layer_norm(z, 1).astype(dtype).astype(np.float32) for z in related(300, (16, 16)))
    assert cca.whiten(x).rows.shape == (300, 15)
    expected = textbook.pwcca(x[:, 1:], y[:, 1:], neurons=x)
    assert score("pwcca", x, y)[0] == pytest.approx(expected, abs=1e-3)


def test_repeated_and_dead_neurons_add_no_direction():
    x, y = related(100, (6, 10))
    padded = np.c_[x, x[:, :2], x[:, 0] - x[:, 1], np.zeros(100), np.full(100, 0.1)]
    assert score("cca", padded, y)[0] == pytest.approx(textbook.cca(x, y), abs=1e-5)
    assert score("pwcca", padded, y)[0] == pytest.approx(textbook.pwcca(x, y, padded), abs=1e-5)


def test_a_weak_direction_beside_a_huge_neuron_is_kept():
    x, y = related(200, (6, 6))
    uneven = x * [1e5, 1, 1, 1, 1e-4, 1] + [0, 0, 0, 1000, 0, 0]
    assert score("cca", uneven, y)[0] == pytest.approx(textbook.cca(x, y), abs=1e-4)


@pytest.mark.parametrize("metric", ALL)
def test_vectors_that_differ_only_by_rounding_have_no_score(metric):
    same = np.tile(np.random.default_rng(0).normal(size=8).astype(np.float32), (50, 1))
    same[::3] = np.nextafter(same[::3], np.float32(9))
    assert not scores.Sides(find_measure(metric), [0, 1], [same, 0 * same].__getitem__).prepared


def test_debiased_cka_is_undefined_when_one_row_alone_differs():
    x = np.full((20, 3), 0.1, np.float32)
    x[0] = 5
    assert find_measure("debiased-cka").prepare(x) is None


def test_unrelated_data_scores_what_the_warning_says(caplog):
    x, y = np.random.default_rng(0).normal(size=(2, 600, 100))
    check_rows(find_measure("pwcca"), 600, 100)
    assert "about 0.35" in caplog.text
    assert score("pwcca", x, y)[0] == pytest.approx(0.35, abs=0.015)
    assert score("cka", x, y)[0] > 0.1
    assert score("debiased-cka", x, y)[0] == pytest.approx(0, abs=0.01)


@pytest.mark.parametrize("metric", ["pwcca", "cca", "svcca"])
def test_cca_refuses_no_more_rows_than_dimensions(metric, caplog):
    with pytest.raises(QueryError, match=r"768 rows for 768.*more rows.*debiased-cka"):
        check_rows(find_measure(metric), 768, 768)
    check_rows(find_measure(metric), 15_000, 768)
    assert not caplog.text


def test_other_measures_need_only_four_rows():
    check_rows(find_measure("debiased-cka"), 4, 768)
    with pytest.raises(QueryError, match="only 3 rows"):
        check_rows(find_measure("debiased-cka"), 3, 768)
    with pytest.raises(InputError, match=r"'rsa'.*pwcca"):
        find_measure("rsa")


def test_retrieval_across_widths_finds_a_rotated_copy_and_cannot_memorise():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(200, 40))
    wider = x @ ortho_group.rvs(80, random_state=0)[:40]
    assert score("retrieval", x, wider, shared_axes=False) == (100, 100)
    assert score("retrieval", wider, x, shared_axes=False) == (100, 100)
    # With more dimensions than rows, a rotation fitted on the sought rows would find them all.
    unrelated = rng.normal(size=(60, 100)), rng.normal(size=(60, 150))
    assert max(score("retrieval", *unrelated, shared_axes=False)) < 10


def test_a_sampled_baseline_is_shared_only_among_pairs_of_equal_rank():
    rng = np.random.default_rng(0)
    measure = find_measure("cca")
    data = {k: rng.normal(size=(400, 40 if k < 6 else 4)).astype(np.float32) for k in range(8)}
    pairs = [(a, b) for a in data for b in data if a < b]
    chance = scores.Sides(measure, list(data), data.get).baselines(pairs)
    assert chance[0, 1] == chance[2, 3] != chance[6, 7]
    for a, b in pairs:
        assert chance[a, b] == pytest.approx(textbook.cca(data[a], data[b]), abs=0.05)


def test_threads_keep_the_order():
    with threadpool_limits(2, user_api="blas"):
        assert scores.in_parallel(str, range(9)) == list("012345678")


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_copies_that_differ_by_rounding_are_repeats(dtype):
    rng = np.random.default_rng(0)
    copies = np.tile(rng.normal(size=(20, 300)), (20, 1)) * rng.normal(1, 3e-6, size=(400, 300))
    data = {"copies": copies, "close": 100 + rng.normal(size=(400, 300))}
    data = {key: matrix.astype(dtype).astype(np.float32) for key, matrix in data.items()}
    assert scores.Sides(find_measure("cka"), list(data), data.get).repeating == {"copies"}
    assert cca.count_distinct(data["copies"]) == 20


def test_svcca_is_not_promised_the_chance_level_of_all_the_dimensions(caplog):
    check_rows(find_measure("svcca"), 600, 100)
    assert "600 rows are few" in caplog.text
    assert "0.35" not in caplog.text


def test_a_score_rounded_just_above_one_keeps_the_heat_maps_decimals():
    _, (panel,) = panel_grid(1)
    draw_heat_map(panel, {(1, 1): 1 + 2e-16, (1, 2): 0.64}, [1], [1, 2], label="PWCCA")
    assert [text.get_text() for text in panel.texts] == ["1.00", "0.64"]
