"""A reader from another package, found as an installed one is."""

import os
import subprocess
import sys
from importlib.metadata import EntryPoint

from sensebase.ingest.readers import formats
from sensebase.ingest.readers.formats import READERS
from tests.docs.manual import blocks, section
from tests.ingest.readers.reading import read, targets, write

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


def test_the_manuals_reader_works(tmp_path, monkeypatch):
    write(tmp_path / "my_cards.py", blocks(section("file-formats.md", "Add a reader"), "python")[0])
    monkeypatch.syspath_prepend(tmp_path)
    entry = EntryPoint("cards", "my_cards:read_cards", "sensebase.readers")
    monkeypatch.setitem(formats.PLUGINS, "cards", entry)
    monkeypatch.setitem(READERS, "cards", formats.read_with_plugin)
    sentences = read(write(tmp_path / "a.txt", "banks|money|Rob the banks!\n"), reader="cards")
    assert [(t.lemma, t.senses) for t in targets(sentences)] == [("bank", ("money",))]
