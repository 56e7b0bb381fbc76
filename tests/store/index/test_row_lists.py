import pytest

from sensebase import QueryError
from sensebase.store.index.searcher import plain_terms
from tests.stores import column, token_ids, vectors_for

LEMMAS = ["bank", "Bank", "o'clock", "a' AND pos = 'b", "é", "𝒳", "ｚ", "true", "a, b", "--"]
PLAIN = [
    *("lemma = '{}'".format(lemma.replace("'", "''")) for lemma in LEMMAS),
    "lemma = ''",
    "lemma = 'absent'",
    " LEMMA='bank'  and  Pos = 'NOUN' ",
    "lemma IN ('bank', 'a, b','bank') AND is_target",
    "lemma = 'bank' AND lemma = 'Bank'",
    "is_target",
    "sense = 's1' AND corpus = 'c' AND form = 'x'",
    "language = 'en'",
]
OTHER = [
    "lemma = 'bank' OR pos = 'VERB'",
    "lemma = 'bank' AND NOT is_target",
    "is_target = false",
    "lemma = 'ba' || 'nk'",
    "lemma = 'ba'\n'nk'",
    "lemma = 'bank' COLLATE nocase",
    "lemma = 'bank' -- AND pos = 'VERB'",
    "lemma NOT IN ('bank')",
    "lemma = 'bank' AND position > 100",
]


@pytest.mark.parametrize("indexed", [False, True])
def test_a_filter_matches_what_duckdb_matches(db, indexed):
    records = [
        {"text": "a [x] b", "lemma": lemma, "pos": pos, "sense": sense}
        for lemma in LEMMAS
        for pos, sense in (("NOUN", "s1"), ("VERB", None))
    ]
    db.ingest(records, corpus="c", language="en")
    ids = token_ids(db)
    for part in (ids[::2], ids[1::2]):
        db.add_vectors(part, vectors_for(part), model="m", layer=0)
    if indexed:
        db.index(progress=False)
    for where in (*PLAIN, *OTHER):
        assert (plain_terms(where) is not None) == (where in PLAIN), where
        found = db.search(vectors_for([0]), k=1000, where=where)[1][0]
        assert sorted(found) == column(db, f"SELECT token_id FROM tokens WHERE {where}\nORDER BY 1")


@pytest.mark.parametrize("where", ["lemma = 'bank' AND", "lemma = 'bank' AND ", "is_targets", ""])
def test_a_broken_filter_is_still_an_error(db, stored, where):
    with pytest.raises(QueryError):
        db.search(stored[5], where=where)
