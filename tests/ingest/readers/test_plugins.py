"""A reader from another package, found as an installed one is."""

import os
import subprocess
import sys
from importlib.metadata import EntryPoint
from types import SimpleNamespace

import pytest

from sensebase import Sentence, Token
from sensebase.ingest.readers import formats
from sensebase.ingest.readers.formats import READERS
from tests.docs.manual import blocks, section
from tests.ingest.readers.reading import read, refusal, targets, write

PLUGIN = """
from sensebase import Sentence, Token

def read(path, encoding):
    for line in path.read_text(encoding).splitlines():
        start, text = line.split(" ", 1)
        target = Token("bank", int(start), int(start) + 4, senses=("edge",), is_target=True)
        yield Sentence(text, [target], meta={"line": 1})
"""
PROGRAM = """
import sensebase

db = sensebase.open("store", create=True)
db.ingest("good.cards", corpus="c", progress=False)
rows = db.sql("SELECT lemma || coalesce(':' || sense, '') AS w FROM tokens ORDER BY position")
print(*(word for (word,) in rows.fetchall()))
try:
    db.ingest("bad.txt", corpus="c", reader="cards", progress=False)
except sensebase.InputError as error:
    print(error)
"""


def test_an_installed_reader_is_used_and_checked(tmp_path):
    write(tmp_path / "cards.py", PLUGIN)
    write(tmp_path / "cards-1.dist-info/METADATA", "Name: cards\nVersion: 1\n")
    write(
        tmp_path / "cards-1.dist-info/entry_points.txt", "[sensebase.readers]\ncards = cards:read\n"
    )
    write(tmp_path / "good.cards", "2 A bank froze")
    write(tmp_path / "bad.txt", "3 A bank froze")
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    output = subprocess.check_output(
        [sys.executable, "-c", PROGRAM], cwd=tmp_path, env=environment, text=True
    )
    words, error = output.splitlines()
    assert words == "a bank:edge freeze"
    assert "sentence 1 from the reader 'cards': 'bank' is not at 3:7" in error


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_manuals_reader_works(tmp_path, monkeypatch, encoding):
    write(tmp_path / "my_cards.py", blocks(section("file-formats.md", "Add a reader"), "python")[0])
    monkeypatch.syspath_prepend(tmp_path)
    entry = EntryPoint("cards", "my_cards:read_cards", "sensebase.readers")
    monkeypatch.setitem(formats.PLUGINS, "cards", entry)
    monkeypatch.setitem(READERS, "cards", formats.read_with_plugin)
    cards = "banks|money|Rob the banks!\nbank||A bank or café?\n"
    sentences = read(write(tmp_path / "a.txt", cards, encoding), reader="cards")
    assert [(t.lemma, t.senses) for t in targets(sentences)] == [("bank", ("money",)), ("bank", ())]
    western = write(tmp_path / "b.txt", cards, "cp1252")
    assert "b.txt: this is not UTF-8 text" in refusal(western, reader="cards")
    assert read(western, reader="cards", encoding="cp1252")[1].text == "A bank or café?"


def test_a_readers_values_are_stored_as_a_tables_are(tmp_path, monkeypatch):
    def read_tag(path, encoding):
        token = Token("Banks", 0, 5, lemma="", pos=path.read_text(encoding), is_target=True)
        yield Sentence("Banks", iter([token]), document=0, meta={"year": 1900, "genre": None})

    monkeypatch.setitem(formats.PLUGINS, "tag", SimpleNamespace(name="tag", load=lambda: read_tag))
    monkeypatch.setitem(READERS, "tag", formats.read_with_plugin)
    [sentence] = read(write(tmp_path / "a.txt", "NNS"), reader="tag", language="en")
    assert [(t.lemma, t.pos) for t in targets([sentence])] == [("bank", "NOUN")]
    assert (sentence.meta, sentence.document) == ({"year": "1900"}, "0")
    assert "'Subst' is not a Universal" in refusal(write(tmp_path / "b.txt", "Subst"), reader="tag")
