import pytest

from sensebase import SensebaseError
from sensebase.analysis.lexicography.outliers import WEIGHTS
from tests.analysis.induction.planted import planted, store_uses, uses_of
from tests.analysis.lexicography.graft import SIZES, give, store_graft


def test_the_uses_of_a_sense_that_is_left_out_are_one_group(db, ids):
    give(db, ids, ["plant", "bribery"])
    for _ in ("before spreading", "and after, since guesses explain nothing"):
        found = db.unexplained("graft", labels="mine")
        assert sorted(found["token_id"]) == ids["surgery"]
        assert (set(found["group"]), found[0]["collocates"][0]) == ({1}, "skin")
        db.spread("graft", labels="mine", save="mine")
    give(db, ids, SIZES)
    assert len(db.unexplained("graft", labels="mine")) == 0


def test_words_are_ranked_and_those_without_senses_are_named(db):
    vectors = [planted([20, 20], seed=seed) for seed in range(4)]
    for lemma, (matrix, senses) in zip(("full", "lacking", "new", "99"), vectors, strict=True):
        ids = store_uses(db, uses_of(lemma, senses, tagged=False), matrix, corpus=lemma)
        if taught := {"full": ["a", "b"], "lacking": ["a"]}.get(lemma):
            give(db, {"a": ids[:20], "b": ids[20:]}, taught)
    found = db.unexplained(labels="mine")
    assert [(r["lemma"], r["n"], r["unexplained"]) for r in found] == [
        ("lacking", 35, 20),
        ("full", 30, 0),
    ]
    assert "no sense at all in the label set mine: new." in " ".join(found.notes)


def test_each_kind_of_vector_has_weights_of_its_own(db, ids, monkeypatch):
    give(db, ids, ["plant", "bribery"])
    monkeypatch.setitem(WEIGHTS, "centred", [0] * (len(WEIGHTS["centred"]) - 1) + [-9])
    assert len(db.unexplained("graft", labels="mine", transform="none")) == 12
    assert len(db.unexplained("graft", labels="mine", transform="standardize")) == 0


@pytest.mark.parametrize(("text", "found"), [("[Bank] no. {}", 0), ("Some [bank] no. {}", 8)])
def test_opening_a_sentence_is_no_sense(db, text, found):
    texts = ["The [bank] no. {}"] * 50 + [text] * 8
    records = [{"text": own.format(n), "lemma": "bank"} for n, own in enumerate(texts)]
    give(db, {"a": store_uses(db, records, planted([50, 8])[0])}, ["a"])
    assert len(db.unexplained("bank", labels="mine")) == found


def test_a_sense_is_hidden_from_a_tagged_corpus(db):
    ids = store_graft(db, tagged=True)
    found = db.unexplained("graft", train_where="sense <> 'surgery' AND sentence_id % 2 = 0")
    assert sorted(found["token_id"]) == ids["surgery"]
    assert "left to look at" in " ".join(db.unexplained("graft").notes)


@pytest.mark.slow
def test_a_dictionary_is_compared_by_its_glosses_and_examples(db, tiny_model, tmp_path):
    # To a random model, only the word's place in its sentence matters much.
    early = [{"text": f"[bank] of the river {n}", "lemma": "bank"} for n in range(8)]
    late = [{"text": f"a loan from the other big [bank] {n}", "lemma": "bank"} for n in range(8)]
    db.ingest(early + late, corpus="c", model=tiny_model, progress=False)
    (tmp_path / "own.tsv").write_text(
        "lemma\tsense\tgloss\texamples\nbank\tshore\tof the river\t[bank] of the river\n"
    )
    db.add_inventory(tmp_path / "own.tsv")
    found = db.unexplained("bank")
    assert ["loan" in line for line in found["kwic"]] == [True] * 8
    assert set(found["nearest"]) == {"shore"}


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({}, "no senses to compare with"),
        ({"min_uses": 1}, "2 or more"),
        ({"min_score": 1.5}, "from 0 to below 1"),
        ({"labels": "none"}, "no label set named 'none'"),
        ({"inventory": "own"}, "computed elsewhere"),
    ],
)
def test_a_mistake_is_named(db, ids, options, cause):
    with pytest.raises(SensebaseError, match=cause):
        db.unexplained("graft", **options)
