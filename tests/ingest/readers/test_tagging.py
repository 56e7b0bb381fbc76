import sys

import pytest

from tests.ingest.readers.reading import read, refusal, targets

ROWS = [{"text": "The leaves fell by the [tower crane].", "lemma": "crane"}]


def test_a_pipeline_fills_what_is_missing(tmp_path):
    pipeline = pytest.importorskip("spacy").blank("en")
    ruler = pipeline.add_pipe("attribute_ruler")
    ruler.add([[{"LOWER": "leaves"}]], {"LEMMA": "leaf", "POS": "NOUN"})
    ruler.add([[{"LOWER": "tower crane"}]], {"LEMMA": "hoist", "POS": "NOUN"})
    pipeline.to_disk(tmp_path / "mine")
    [sentence] = read(ROWS, spacy=str(tmp_path / "mine"))
    assert [(t.lemma, t.pos) for t in sentence.tokens[:2]] == [("the", None), ("leaf", "NOUN")]
    assert [(t.form, t.lemma, t.pos) for t in targets([sentence])] == [
        ("tower crane", "crane", "NOUN")
    ]


def test_an_unknown_pipeline(tmp_path):
    pytest.importorskip("spacy")
    assert "cannot be loaded" in refusal(ROWS, spacy=str(tmp_path / "nowhere"))


def test_the_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "spacy", None)
    assert 'pip install ".[spacy]"' in refusal(ROWS, spacy="en_core_web_sm")
