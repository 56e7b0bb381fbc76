from itertools import permutations

import numpy as np
import pytest
from sklearn import metrics

from sensebase.analysis.induction import methods
from sensebase.analysis.induction.auto import (
    EVIDENCE,
    SPLITS,
    Cut,
    Surface,
    candidate_splits,
    clear_splits,
)
from sensebase.analysis.induction.auto import auto as auto_in_sense_space
from sensebase.analysis.induction.methods import (
    cosine_weights,
    dominant_sets,
    kmeans,
    lloyd,
    plus_plus,
    replicate,
)
from sensebase.analysis.induction.scores import agreement
from sensebase.analysis.transforms import Transform
from sensebase.schema.arrays import unit_rows
from tests.analysis.induction.planted import plain_uses, planted, planted_units


def plain_surface(count):
    return Surface(np.zeros(count, np.int64), *np.zeros((2, count), bool))


def auto(units, surface):
    return clear_splits(units, surface, SPLITS["medium"])


def cluster(method, units, k=None, seed=0):
    return methods.Method(method, k, seed=seed).cluster(
        plain_uses([0] * len(units)), units, Transform()
    )


def same_partition(a, b):
    return metrics.adjusted_rand_score(a, b) == 1


@pytest.mark.parametrize("seed", range(25))
def test_agreement_is_scikit_learns_and_the_best_of_all_matchings(seed):
    random = np.random.default_rng(seed)
    count = random.integers(1, 40)
    senses, clusters = (random.integers(random.integers(1, 6), size=count) for _ in range(2))
    scores = agreement(senses, clusters)
    best = max(np.mean(np.array(order)[clusters] == senses) for order in permutations(range(5)))
    purity = metrics.cluster.contingency_matrix(senses, clusters).max(axis=0).sum() / count
    assert scores.accuracy == pytest.approx(100 * best)
    assert scores.purity == pytest.approx(100 * purity)
    assert scores.ari == pytest.approx(metrics.adjusted_rand_score(senses, clusters))
    assert scores.v_measure == pytest.approx(metrics.v_measure_score(senses, clusters))
    assert (scores.senses, scores.clusters) == (len(set(senses)), len(set(clusters)))


def test_ari_of_a_very_frequent_word_does_not_overflow():
    senses = np.arange(200_000) % 2
    clusters = np.where(np.arange(200_000) % 10, senses, 0 * senses + 2)
    expected = metrics.adjusted_rand_score(senses, clusters)
    assert agreement(senses, clusters).ari == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(4))
def test_lloyd_agrees_with_plain_loops_over_scipys_cosine(seed):
    from scipy.spatial.distance import cdist

    units, _ = planted_units([30, 20, 10], seed=seed, noise=3)
    centres = units[:4]
    for _ in range(100):
        expected = cdist(units, centres, "cosine").argmin(axis=1)
        centres = [units[expected == number].mean(axis=0) for number in range(4)]
    assert lloyd(units, units[:4]).tolist() == expected.tolist()


def test_kmeans_finds_what_scikit_learn_finds_in_clear_data():
    from sklearn.cluster import KMeans

    units, _ = planted_units([30, 20, 10], noise=0.1)
    expected = KMeans(3, n_init=3, random_state=0).fit_predict(units)
    assert same_partition(kmeans(units, 3, np.random.default_rng(0)), expected)


def test_plus_plus_draws_in_proportion_to_the_squared_distance():
    angles = np.radians([0, 30, 120])
    units = np.column_stack([np.cos(angles), np.sin(angles)]).astype(np.float32)
    random, seen = np.random.default_rng(0), np.zeros((3, 3))
    for _ in range(3000):
        seen[tuple(plus_plus(units, 2, random))] += 1
    squared = metrics.pairwise_distances(units) ** 2
    assert seen / 3000 == pytest.approx(squared / squared.sum(axis=1)[:, None] / 3, abs=0.025)


def test_an_emptied_cluster_is_refilled():
    units, _ = planted_units([10, 10])
    assert set(lloyd(units, np.vstack([units[0], units[-1], -units[0]]))) == {0, 1, 2}


@pytest.mark.parametrize("seed", range(3))
def test_dominant_sets_agree_with_the_plain_iteration(seed):
    units, _ = planted_units([14, 9, 5], seed=seed, noise=1)
    weights = metrics.pairwise.cosine_similarity(units.astype(float)).clip(0) * (1 - np.eye(28))
    expected, left = np.full(28, -1), np.arange(28)
    while len(left) > 1:
        graph, x, step = weights[np.ix_(left, left)], np.full(len(left), 1 / len(left)), 1
        while step > 1e-6:
            before, x = x, x * (graph @ x) / (x @ graph @ x)
            step = np.linalg.norm(x - before)
        expected[left[x > 1e-5]] = expected.max() + 1
        left = left[x <= 1e-5]
    assert same_partition(dominant_sets(units), expected)


def test_the_dynamics_end_where_no_use_outside_would_gain():
    weights = cosine_weights(planted_units([25, 15], noise=1)[0])
    shares = replicate(weights)
    payoffs, mean = weights @ shares, shares @ weights @ shares
    assert payoffs[shares > 0.01] == pytest.approx(mean, abs=1e-3)
    assert payoffs.max() < mean + 1e-3


def test_on_an_unweighted_graph_a_dominant_set_is_a_clique():
    weights = np.zeros((7, 7))
    weights[:4, :4] = weights[4:, 4:] = weights[3, 4] = weights[4, 3] = 1
    np.fill_diagonal(weights, 0)
    assert replicate(weights) == pytest.approx([0.25] * 4 + [0] * 3, abs=1e-5)


def test_uses_with_no_positive_cosine_stand_alone():
    units = np.array([[1, 0], [1, 0], [-1, 0], [0, 1]], np.float32)
    assert dominant_sets(units).tolist() == [0, 0, 1, 2]


@pytest.mark.parametrize("shared", [0, 1, 10])
@pytest.mark.parametrize("sizes", [[8], [25], [200], [6, 6], [50, 8], [30, 20, 15], [20] * 5])
def test_auto_finds_the_number_of_senses_however_narrow_the_cone(sizes, shared):
    units, senses = planted_units(sizes, shared=shared)
    assert same_partition(auto(units, plain_surface(len(units))), senses)


def test_auto_does_not_take_the_start_of_a_sentence_or_a_plural_for_a_sense():
    units, kinds = planted_units([40, 20], noise=1)
    assert auto(units, plain_surface(60)).max() == 1
    assert auto(units, Surface(0 * kinds, kinds == 1, kinds < 0)).max() == 0
    assert auto(units, Surface(0 * kinds, kinds < 0, kinds == 1)).max() == 0
    units, kinds = planted_units([40, 20], noise=2)
    assert auto(units, Surface(kinds, kinds < 0, kinds < 0)).max() == 0


@pytest.mark.parametrize("sizes", [[15, 11], [100, 50, 45], [60]])
def test_auto_parts_senses_that_are_close_but_each_much_tighter(sizes):
    units, senses = planted_units(sizes, shared=3, noise=0.9, dimension=256)
    surface = plain_surface(len(units))
    assert len(set(auto_in_sense_space(units, surface, Cut(gap=1)))) == 1
    assert same_partition(auto_in_sense_space(units, surface, Cut()), senses)


def test_the_evidence_agrees_with_sums_over_pairs():
    points = planted([12, 7], noise=1)[0].astype(float)
    parts, evidence = candidate_splits(points, np.arange(19) // 12)
    squared = metrics.pairwise_distances(points) ** 2
    assert len(parts)
    for part, row in zip(parts, evidence, strict=True):
        own, others = (squared[np.ix_(s, s)].sum() / s.sum() / (s.sum() - 1) for s in (part, ~part))
        pooled = part.mean() * own + (1 - part.mean()) * others
        found = dict(zip(EVIDENCE, row, strict=True))
        assert np.exp(found["separation"]) == pytest.approx(squared[part][:, ~part].mean() / pooled)
        assert np.exp(found["spread"]) == pytest.approx(own / others)
        second = np.arange(19) >= 12
        assert found["forms"] == pytest.approx(abs(second[part].mean() - second[~part].mean()))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("method", ["auto", "kmeans", "dominant-sets"])
@pytest.mark.parametrize("count", [1, 2, 30])
def test_identical_uses_are_one_cluster(method, count):
    units = unit_rows(np.ones((count, 8), np.float32))
    found = cluster(method, units, 3)
    assert found.tolist() == [0] * count


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("method", ["auto", "kmeans", "dominant-sets"])
def test_a_zero_vector_harms_no_other_use(method):
    units, senses = planted_units([12, 12], noise=0.1)
    units[0] = 0
    found = cluster(method, units, 2, seed=1)
    assert same_partition(found[1:], senses[1:])


@pytest.mark.parametrize("method", ["auto", "dominant-sets"])
def test_a_very_frequent_word_is_sampled_and_every_use_gets_a_cluster(method, monkeypatch):
    monkeypatch.setattr(methods, "SAMPLE", 40)
    units, senses = planted_units([5000, 15_000], noise=0.1)
    found = cluster(method, units)
    assert found.tolist() == (1 - senses).tolist()
