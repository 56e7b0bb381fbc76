import pickle
import subprocess
import sys

import pytest

from sensebase import SensebaseError
from tests.tagging.toy_english import key

spacy = pytest.importorskip("spacy")
pytestmark = pytest.mark.slow


def component(db, **options):
    import sensebase.tagging.spacy_component  # noqa: F401  (a checkout has no entry point)

    return spacy.blank("en").add_pipe("sensebase", config={"store": str(db.path), **options})


def test_the_component_gives_the_tags_of_tag(ready, tmp_path):
    import sensebase.tagging.spacy_component  # noqa: F401  (a checkout has no entry point)

    nlp = spacy.blank("en")
    nlp.add_pipe("sensebase", config={"store": str(ready.path)})
    texts = ["it took place on  the bank", "", "The bank raised rates again. " * 20]
    expected = ready.tag(texts)
    docs = list(nlp.pipe(texts))
    assert [doc.text for doc in docs] == texts
    spans = [span for doc in docs for span in doc.spans["senses"]]
    assert [(s.start_char, s.label_, s._.gloss) for s in spans] == [
        (row["char_start"], row["sense"], row["gloss"]) for row in expected
    ]
    assert [token._.sense_lemma for token in docs[0][:4]] == [None, *["take_place"] * 2, None]

    nlp.to_disk(tmp_path / "nlp")
    for copy in (spacy.load(tmp_path / "nlp"), pickle.loads(pickle.dumps(nlp))):
        assert copy(texts[0])[-1]._.sense == docs[0][-1]._.sense


def test_a_doc_that_is_tagged_again_loses_its_old_senses(ready):
    doc = spacy.blank("en")("it took place on the bank")
    component(ready)(doc)
    old = doc.spans["senses"][-1]
    assert old._.sense == doc[-1]._.sense is not None
    component(ready, min_confidence=1.0)(doc)
    assert (list(doc.spans["senses"]), old._.sense, doc[-1]._.sense) == ([], None, None)


def test_a_confidence_given_as_a_percentage_is_refused(ready):
    with pytest.raises(SensebaseError, match="Give a number from 0 to 1"):
        component(ready, min_confidence=60)


def test_senses_come_back_from_other_processes(ready):
    """In a new interpreter, whose first process never runs the component."""
    program = f"""
import spacy, sensebase.tagging.spacy_component
nlp = spacy.blank("en")
nlp.add_pipe("sensebase", config={{"store": {str(ready.path)!r}}})
for doc in nlp.pipe(["by the river"] * 2, n_process=2, batch_size=1):
    print(doc.spans["senses"][0]._.sense, doc[2]._.sense)
"""
    run = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, check=True
    )
    assert run.stdout.split() == [key("river", "n")] * 4


def test_an_entity_is_no_word(ready):
    nlp = spacy.blank("en")
    words = ["the", "&", "bank", ";", "by", "the", "river"]
    doc = spacy.tokens.Doc(nlp.vocab, words, [True, False, False, True, True, True, False])
    component(ready)(doc)
    assert [span.text for span in doc.spans["senses"]] == ["river"]
