import json
from types import SimpleNamespace

import pandas as pd
import pytest

import sensebase
from sensebase.analysis.wsd.lemmas import Morphology, stored_words


def add_words(db, words):
    """Each is lemma/POS, and has one sense of that name."""
    rows = [(*word.split("/"), word, "una cosa") for word in words.split()]
    db.add_inventory(pd.DataFrame(rows, columns=["lemma", "pos", "sense", "gloss"]), name="mine")


def test_a_form_finds_the_dictionary_s_lemma_though_the_lemmatiser_has_another(db, tiny_model):
    add_words(db, "ratón/NOUN")
    options = {"language": "es", "inventory": "mine"}
    assert db.lookup("Vi dos [ratones].", method="best", **options)["sense"] == ["ratón/NOUN"]
    db.ingest(
        [{"text": "Vi dos [ratones]."}], corpus="es", language="es", model=tiny_model, layers="1-3"
    )
    assert db.predictions(test="es", method="best", inventory="mine")["predicted"] == ["ratón/NOUN"]


def test_tag_tries_a_lemma_that_came_without_a_pos(db, tiny_model):
    add_words(db, "louer/VERB")
    rows = [{"text": "Ils ont [loué] une voiture.", "lemma": "louer"}]
    db.ingest(rows, corpus="fr", language="fr", model=tiny_model, layers="1-3")
    assert db.tag(corpus="fr")["sense"] == ["louer/VERB"]
    assert db.tag(rows, language="fr")["sense"] == ["louer/VERB"]


def lemmas_tried(db, corpus, form):
    session, lexicon = db._store.session(), SimpleNamespace(senses=lambda word: ["a sense"])
    tokens = session.query(f"FROM tokens WHERE corpus = '{corpus}' AND form = '{form}'")
    morphology = Morphology(session, None, ["en"])
    [word], _ = stored_words(session, morphology, tokens, lambda _: lexicon, corpus=corpus)
    return set(word.lemmas)


def test_an_uncorrected_guess_in_a_store_does_not_hide_the_right_lemma(db):
    add_words(db, "ski/NOUN sky/NOUN")
    rows = [{"text": "The [skies] cleared.", "lemma": "ski"}]
    db.ingest(rows, corpus="old", language="en")
    assert lemmas_tried(db, "old", "skies") >= {"ski", "sky"}


@pytest.mark.parametrize("named", [["leave"], ["leave", "fall"]])
def test_a_lemma_that_was_named_at_ingest_is_no_guess(db, named):
    add_words(db, "leaf/NOUN leave/VERB")
    db.ingest([{"text": "She leaves."}], corpus="c", language="en", lemma=named)
    assert lemmas_tried(db, "c", "leaves") == {"leave"}


def test_a_dictionary_chosen_by_language_does_not_learn_from_another_s_corpus(db):
    add_words(db, "ratón/NOUN")
    chosen, named = (db.tag("un ratón", language="es", inventory=n) for n in (None, "mine"))
    assert chosen.notes == named.notes
    assert chosen["sense"] == ["ratón/NOUN"]


@pytest.mark.parametrize("stated_by", ["dictionary", "corpus"])
def test_fresh_text_is_in_the_store_s_only_language(tiny_model, tmp_path, stated_by):
    db, text = sensebase.open(tmp_path / "new", create=True), "L'avocat et les grues volaient."
    language = "fr" if stated_by == "corpus" else None
    db.ingest([{"text": "Les grues"}], corpus="c", language=language, model=tiny_model)
    if stated_by == "corpus":
        add_words(db, "avocat/NOUN voler/VERB")
    else:
        lines = [
            json.dumps({"word": word, "lang_code": "fr", "senses": [{"glosses": ["une chose"]}]})
            for word in ("avocat", "voler")
        ]
        (tmp_path / "fr.jsonl").write_text("\n".join(lines))
        db.add_inventory(tmp_path / "fr.jsonl")
    (tmp_path / "text.txt").write_text(text)
    for given in (text, tmp_path / "text.txt"):
        assert db.tag(given)["form"] == ["avocat", "volaient"]
    assert db.lookup("Les grues [volaient].")["lemma"] == ["voler"]


@pytest.mark.parametrize(
    ("language", "words", "form", "expected"),
    [
        ("es", "ratón/NOUN ratonar/VERB", "Ratones", ["ratonar", "ratón"]),
        ("es", "doctor/NOUN", "doctores", ["doctor"]),
        ("bg", "антибиотик/NOUN", "антибиотиците", ["антибиотик"]),
        ("bg", "започвам/VERB", "започват", ["започвам"]),
        # Not beside a lemma of the same POS, nor for a word that is itself a lemma.
        ("es", "casa/NOUN caso/NOUN", "casas", ["casa"]),
        ("es", "parar/VERB par/NOUN", "para", []),
        ("es", "ratón/NOUN", "ratonera", []),
        # Nor for a look-alike, where the dictionary lacks the word's own lemma.
        ("es", "caso/NOUN", "casas", []),
        ("es", "proporción/NOUN", "proporciona", []),
        ("es", "estar/VERB", "estados", []),
        ("es", "vacuna/NOUN vacuno/ADJ", "vacunas", ["vacuna"]),
        ("zu", "ratón/NOUN", "ratones", []),
    ],
)
def test_lemmas_by_analogy(db, language, words, form, expected):
    add_words(db, words)
    lemmas = Morphology(db._store.session(), None, [language]).lemmas([form])[form]
    assert [lemma for lemma in lemmas if f"{lemma}/" in words] == expected
