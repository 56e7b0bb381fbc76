import pytest

from sensebase.store.sql.selection import Selection

SAME = [
    ("Take Place", "take_place"),
    ("Cafe\u0301", "café"),
    ("gar\u00adden", "garden"),
    ("\ufb01eld", "field"),
    ("o’clock", "o'clock"),
    ("ＴＶ", "tv"),
    ("Мука\u0301", "мука"),
    ("Ilık", "ılık"),
    ("İp", "ip"),
    ("قَلَم", "قلم"),
    ("סֵפֶר", "ספר"),
]
DIFFERENT = [("papá", "papa"), ("sınır", "sinir"), ("мой", "мои"), ("ѓ", "г"), ("Maße", "Masse")]


@pytest.mark.parametrize(("pairs", "expected"), [(SAME, True), (DIFFERENT, False)])
def test_lemma_key_ignores_only_what_readers_ignore(db, pairs, expected):
    for pair in pairs:
        assert db.sql("SELECT lemma_key(?) = lemma_key(?)", pair).fetchall() == [(expected,)], pair


def test_a_lemma_key_is_its_own_key(db):
    words = [word for pair in SAME + DIFFERENT for word in pair]
    query = "FROM unnest(?) AS t(w) WHERE lemma_key(lemma_key(w)) IS DISTINCT FROM lemma_key(w)"
    assert db.sql(query, [words]).fetchall() == []
    assert db.sql("SELECT lemma_key(NULL)").fetchall() == [(None,)]


@pytest.mark.parametrize(("own", "typed"), [("мёд", "мед"), ("یک", "يك"), ("يك", "یک")])
def test_results_keep_a_lemmas_letters_and_either_spelling_finds_it(db, tiny_model, own, typed):
    rows = [{"text": f"a [{own}] {n}", "lemma": own, "sense": "a"} for n in range(3)]
    db.ingest(rows, corpus="c", model=tiny_model)
    query = "SELECT count(*) FROM tokens WHERE lemma_key(lemma) = ?"
    assert db.sql(query, [own]).fetchall() == [(3,)]
    for lemma in (None, typed):
        assert db.lookup(f"a [{typed}]", lemma=lemma).table["sense"].to_pylist() == ["a"]
    query = Selection(lemma=typed).sql(db._store.session().state)
    assert db.sql(f"SELECT DISTINCT lemma_key(lemma) FROM ({query})").fetchall() == [(own,)]
