import pytest

SAME = [
    ("Take Place", "take_place"),
    ("Cafe\u0301", "café"),
    ("gar\u00adden", "garden"),
    ("\ufb01eld", "field"),
    ("o’clock", "o'clock"),
    ("ＴＶ", "tv"),
    ("Мука\u0301", "мука"),
    ("Мёд", "мед"),
    ("Ilık", "ılık"),
    ("İp", "ip"),
    ("یک", "يك"),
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
