import numpy as np
import pytest

from sensebase.analysis.lexicography.outliers import Defined, KnownSense, undefined_groups
from sensebase.schema.arrays import unit_rows


def flagged(sizes, listed):
    """Uses of three planted senses, against a dictionary that defines only those `listed`."""
    random = np.random.default_rng(0)
    lemma, *senses = np.eye(4, 64, dtype=np.float32)
    gold = np.repeat(range(3), sizes)

    def near(directions, noise):
        blur = random.normal(scale=noise / 8, size=directions.shape).astype(np.float32)
        return unit_rows(directions + 0.5 * lemma + blur)

    uses, defined = np.array(senses)[gold], np.array(senses)[listed]
    known = [KnownSense(str(n), near(senses[n][None], 0.8), is_gloss=True) for n in listed]
    word = Defined(near(uses, 0.8), near(defined, 1.2), lemma)
    groups = undefined_groups(near(uses, 0.6), known, word, least=3, min_score=0.5)
    return sorted(row for group in groups for row in group.rows.tolist()), gold


@pytest.mark.parametrize("size", [4, 15, 90])
def test_a_sense_without_a_definition_is_found_whether_it_is_rare_or_the_commonest(size):
    rows, gold = flagged([20, 20, size], [0, 1])
    assert rows == np.flatnonzero(gold == 2).tolist()


def test_a_complete_dictionary_leaves_nothing():
    assert flagged([20, 20, 15], [0, 1, 2])[0] == []
