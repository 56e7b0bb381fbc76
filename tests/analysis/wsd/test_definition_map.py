from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import sensebase
from sensebase.analysis.sense_space import learning
from sensebase.analysis.sense_space.definition_map import fit_definition_map
from sensebase.analysis.sense_space.finding import find_definition_map
from sensebase.analysis.wsd import order
from sensebase.store.log import pinned
from tests.tagging.toy_english import key, write_semcor, write_wordnet


def test_the_map_finds_the_definitions_of_words_that_it_never_saw():
    random = np.random.default_rng(0)
    meanings, words = random.normal(size=(900, 8)), np.arange(900) // 3
    definitions = (meanings @ random.normal(size=(2, 8, 12))).astype(np.float32)
    uses = meanings @ random.normal(size=(8, 20)) + random.normal(size=(900, 20)) + 5
    uses, seen = uses.astype(np.float32), np.arange(600)
    moments = uses.mean(axis=0), 1 / uses.std(axis=0)
    fitted = fit_definition_map(
        [(seen, uses[seen])], np.ones(600, int), *moments, definitions[:, seen], words[seen]
    )
    cosines = fitted.words(uses[600:]) @ fitted.definitions(definitions[:, 600:]).T
    own_word = words[600:, None] == words[600:]
    assert np.mean(np.where(own_word, cosines, -1).argmax(axis=1) == np.arange(300)) > 0.95


@pytest.mark.parametrize(("place", "expected"), [(0, 0.6), (2, 0), (None, 0)])
def test_order_is_trusted_only_if_the_usual_sense_comes_first(db, monkeypatch, place, expected):
    """The usual sense is the one whose gloss is embedded as the bare word is."""
    rows = [
        (
            f"w{n}",
            f"w{n}.{rank}",
            "usual" if rank == (n % 3 if place is None else place) else f"other {rank}",
        )
        for n in range(150)
        for rank in range(3)
    ]
    db.add_inventory(pd.DataFrame(rows, columns=["lemma", "sense", "gloss"]), name="mine")

    def vectors(_, passages):
        return np.eye(2, dtype=np.float32)[[int("other" in p.text) for p in passages]]

    monkeypatch.setattr(order, "definition_vectors", vectors)
    assert order.trust_in_order(db._store.session(), "mine") == expected


@pytest.mark.slow
def test_learn_fits_a_map_that_best_then_uses(tmp_path, tiny_model, monkeypatch):
    db = sensebase.open(tmp_path / "store", create=True)
    db.add_inventory(write_wordnet(tmp_path / "dict"))
    db.ingest(write_semcor(tmp_path / "semcor"), corpus="semcor", model=tiny_model)
    model = db._store.session().state.model()
    stand_in = replace(model, name=pinned.DEFINITION_MODEL.name)
    monkeypatch.setitem(pinned.PINNED, stand_in.name, stand_in)
    monkeypatch.setattr("sensebase.store.files.gloss_vectors.DEFINITION_MODEL", stand_in)
    monkeypatch.setattr(learning, "_LEAST_DEFINED_WORDS", 1)
    db.learn(train="semcor", progress=False)
    db.drop(corpus="semcor")
    db.ingest([{"text": "a river"}], corpus="other", model=tiny_model)
    session = db._store.session()
    assert find_definition_map(session, session.state.space()) is not None
    # WordNet lists the river's bank first, so only the map can prefer the other.
    answer = db.lookup("the [bank] raised rates again", pos="NOUN")[0]
    assert answer["sense"] == key("bank", "n", 2)


def test_a_store_without_vectors_reads_fresh_text_with_a_pinned_model(
    tmp_path, tiny_model, monkeypatch
):
    other = sensebase.open(tmp_path / "other", create=True)
    other.ingest([{"text": "a river"}], corpus="any", model=tiny_model)
    name = pinned.ENGLISH_MODEL.name
    stand_in = replace(other._store.session().state.model(), name=name)
    monkeypatch.setitem(pinned.PINNED, name, stand_in)
    db = sensebase.open(tmp_path / "store", create=True)
    db.add_inventory(write_wordnet(tmp_path / "dict"))
    assert db.tag("by the river")["sense"] == [key("river", "n")]
    assert db.lookup("by the [river]")["model"] == [name]
    assert not db._store.session().state.models
    with pytest.raises(sensebase.QueryError, match=r"no vectors yet.*embed.*unpinned"):
        db.tag("by the river", model="unpinned")


def test_profile_sorts_by_a_dictionary_and_keeps_the_rest_apart(db, tiny_model):
    rows = [{"text": f"the [bank] {word}", "pos": "NOUN"} for word in ("rose", "closed")]
    rows += [{"text": "they [bank] again", "pos": "VERB"}]
    db.ingest(rows, corpus="uses", model=tiny_model, language="en")
    listed = {"lemma": ["bank"], "pos": ["NOUN"], "sense": ["lender"], "gloss": ["it has money"]}
    db.add_inventory(pd.DataFrame(listed), name="mine")
    entry = db.profile("bank", inventory="mine")
    assert list(zip(entry["sense"], entry["n"], strict=True)) == [
        ("lender", 2),
        ("unexplained 1", 1),
    ]


def test_evaluate_scores_elexis_against_its_dictionary(tmp_path, tiny_model):
    senses = ["shore\tland by a river", "lender\tit has money", "row\ta line"]
    listed = [f"bank\tNOUN\t{sense}" for sense in senses] + ["river\tNOUN\tstream\twater"]
    (folder := tmp_path / "elexis").mkdir()
    (folder / "elexis-wsd-en_sense-inventory.tsv").write_text(
        "lemma\tupos\tsense_id\tdefinition\n" + "\n".join(listed) + "\n"
    )
    row = "{0}\t{1}\t{1}\tNOUN\t_\t_\t_\t_\t_\tWSD={2}\n".format
    gold = ["shore", "lender", "lender", "lender", "bn:00000001n"]
    text = "".join(row(1, "river", "stream") + row(2, "bank", sense) + "\n" for sense in gold)
    (folder / "elexis-wsd-en_corpus.conllu").write_text(text)
    db = sensebase.open(tmp_path / "store", create=True)
    rows = [r for r in db.evaluate(folder, model=str(tiny_model)) if r["task"] == "wsd"]
    assert [(r["n"], r["baseline"]) for r in rows[:2]] == [(4, 25), (4, pytest.approx(100 / 3))]
    # Every use has the same sentence, and so the same answer.
    assert rows[0]["score"] in (0, 25, 75)
