"""Invented entries, in the layout that wiktextract documents."""

import gzip

import pytest

from sensebase.errors import InputError
from tests.ingest.readers.reading import read_inventory, write
from tests.ingest.readers.samples import json_lines


def entry(word, pos, *senses, **others):
    return {"senses": senses, "word": word, "pos": pos, "lang_code": "nl", **others}


ENTRIES = [
    {"title": "a redirect", "redirect": "bank", "pos": "hard-redirect"},
    entry("Bank", "name", {"glosses": ["a hamlet"]}),
    entry(
        "bank",
        "noun",
        {"id": "seat-1", "glosses": ["bench"], "examples": [{"text": "Op de bank."}, {"ref": "x"}]},
        {"glosses": ["bench", "in a court"], "synonyms": [{"word": "hoge raad"}]},
        {"tags": ["no-gloss"]},
        forms=[
            {"form": "banken", "tags": ["plural"]},
            {"form": "bankje", "tags": ["diminutive"]},
            {"form": "nl-noun", "tags": ["inflection-template"]},
            {"form": "de banken", "tags": ["definite"]},
            {"form": "-", "tags": ["genitive"]},
        ],
    ),
    entry("bank", "noun", {"glosses": ["firm"]}, etymology_number=2),
    entry("banke", "noun", {"glosses": ["dative of bank"], "form_of": [{"word": "bank"}]}),
    entry(
        "bankje",
        "noun",
        {"glosses": ["stool"], "form_of": [{"word": "bank"}], "tags": ["diminutive"]},
    ),
    entry("-je", "suffix", {"glosses": ["little"]}),
]


def test_senses_forms_and_language(tmp_path):
    file = write(tmp_path / "nl.jsonl.gz", gzip.compress(json_lines(ENTRIES).encode()))
    inventory = read_inventory(file)
    assert [(s.sense, s.lemma, s.pos, s.rank, s.gloss) for s in inventory.senses] == [
        ("seat-1", "bank", "NOUN", 1, "bench"),
        ("bank.noun.2", "bank", "NOUN", 2, "bench in a court"),
        ("bank.noun.3", "bank", "NOUN", 3, "firm"),
        ("bankje.noun.1", "bankje", "NOUN", 1, "stool"),
        ("bank.noun.4", "Bank", "PROPN", 4, "a hamlet"),
    ]
    assert inventory.senses[0].examples == ("Op de bank.",)
    assert inventory.senses[1].synonyms == ("hoge_raad",)
    assert inventory.forms == [("banken", "bank", "NOUN"), ("banke", "bank", "NOUN")]
    assert inventory.language == "nl"


def test_faulty_lines_are_all_reported_or_skipped(tmp_path):
    faulty = [{"senses": [1]}, [1], entry("mijn", "noun", {"glosses": "pit"})]
    file = write(tmp_path / "nl.jsonl", json_lines([*ENTRIES, *faulty]) + '{"word": "b')
    with pytest.raises(InputError, match=r"(?s)line 8: this is not an entry.*9.*line 10.*line 11"):
        read_inventory(file)
    assert len(read_inventory(file, skip_faulty=True).senses) == 5


def test_languages_are_not_mixed(tmp_path):
    german = entry("Bank", "noun", {"glosses": ["bench"]}, lang_code="de")
    with pytest.raises(InputError, match="both de and nl"):
        read_inventory(write(tmp_path / "raw.jsonl", json_lines([*ENTRIES, german])))


def test_the_store_keeps_its_language_and_takes_it_again(db, tmp_path):
    file = write(tmp_path / "nl.jsonl", json_lines(ENTRIES))
    for _ in range(2):
        db.add_inventory(file)
    assert db.sql("SELECT language FROM synsets").fetchall() == [("nl",)]
