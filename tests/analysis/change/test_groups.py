from itertools import combinations

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from sensebase import SensebaseError
from sensebase.analysis.change.groups import group_sql, in_order
from sensebase.analysis.change.measures import distances
from tests.analysis.induction.planted import planted
from tests.analysis.lexicography.graft import store_graft


def test_numbers_and_dates_fall_into_bins(db):
    bins = {"1849": "1840", "1850.5": "1850", "-44": "-50", "1845-03-02": "1840"}
    bins |= {"02/03/1861": "1860", "c. 1700": "1700", "n.d.": None}
    db.ingest([{"text": "A bank.", "when": value} for value in bins], corpus="c")
    named = group_sql(db._store.session(), "when", 10)
    assert dict(db.sql(f"SELECT meta['when'], {named} FROM sentences").fetchall()) == bins
    assert in_order(["10", "-50", "-100", "9"]) == ["-100", "-50", "9", "10"]


def test_an_expression_gives_the_groups_and_a_plot_their_shares(db, tmp_path):
    store_graft(db, tagged=True)
    binned = db.change(by="year", bin=100)
    assert binned[0]["counts"] == [("1800", 18), ("1900", 26), ("2000", 12)]
    assert db.change(by="floor(meta['year']::INT / 100) * 100").table == binned.table
    db.change("graft", by="year", bin=100, plot=tmp_path / "graft.png")
    assert (tmp_path / "graft.png").read_bytes().startswith(b"\x89PNG")
    for options, cause in (
        ({"by": "year // 10"}, "neither a key nor a SQL expression"),
        ({"by": "1); SELECT (2"}, "neither a key nor a SQL expression"),
        ({"by": "corpus", "bin": 10}, "no number or year"),
        ({"by": "meta['Year']::INT > 1900"}, "keys of meta are: .*year"),
        ({"by": "year", "bin": 0}, "1 or more"),
        ({"by": "year", "plot": tmp_path / "all.png"}, "needs a lemma"),
    ):
        with pytest.raises(SensebaseError, match=cause):
            db.change(**options)


def test_many_groups_have_the_distances_of_their_pairs():
    vectors, senses = planted([20, 20])
    labellings = np.random.default_rng(0).permuted(np.tile(np.arange(40) % 12, (3, 1)), axis=1)
    expected = [
        np.mean([cdist(vectors[own == a], vectors[own == b], "cosine").mean() for a, b in pairs])
        for own in labellings
        for pairs in [combinations(range(12), 2)]
    ]
    assert distances(vectors, senses)["apd"](labellings) == pytest.approx(expected)
