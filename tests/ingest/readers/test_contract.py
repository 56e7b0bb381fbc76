"""What holds for every reader."""

import gzip
import zipfile

import pytest

from sensebase.errors import InputError
from sensebase.ingest.readers.formats import READERS
from sensebase.ingest.readers.sources import open_sources
from sensebase.ingest.records import ReadOptions
from tests.ingest.readers.reading import (
    assert_well_formed,
    identities,
    read,
    refusal,
    targets,
    texts,
    write,
)
from tests.ingest.readers.samples import FORMATS, TEXTS

TEXT_FORMATS = [name for name, (_, content) in FORMATS.items() if isinstance(content, str)]
SAVED_AS = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "utf-16": lambda text: text.encode("utf-16"),
    "utf-16-be": lambda text: f"\ufeff{text}".encode("utf-16-be"),
    "no final newline": lambda text: text.rstrip("\n").encode(),
    "blank lines at the end": lambda text: f"{text}\n\n".encode(),
}


@pytest.fixture(params=FORMATS)
def file(request, tmp_path):
    return write(tmp_path / "corpus" / request.param, FORMATS[request.param][1])


def test_every_reader_has_a_sample():
    # The judged sets cannot hold just any two sentences, so they have their own tests.
    others = {"lines", "wic", "mcl-wic", "senseval", "semeval2010"}
    assert {reader for reader, _ in FORMATS.values()} | others == set(READERS)


def test_gives_the_text_with_offsets_and_lemmas(file):
    sentences = read(file)
    assert texts(sentences) == TEXTS
    lemmas = [token.lemma for token in sentences[0].tokens]
    assert lemmas == ["the", "café", "face", "two", "bank", "."]
    for sentence in sentences:
        assert_well_formed(sentence)


def test_detected_and_named_reader_make_the_same_source(file):
    reader = FORMATS[file.name][0]
    assert identities(file) == identities(file, reader=reader)
    assert identities(file)[0][2] == {"reader": reader}


def test_reads_the_same_twice(file):
    with open_sources(file, ReadOptions()) as [source]:
        assert list(source.read()) == list(source.read())
        assert (source.name, source.origin) == (file.name, str(file))


def test_options_apply_and_are_recorded(file):
    options = {"lemma": "bank", "language": "eng", "meta": {"genre": "news"}}
    sentences = read(file, **options)
    assert [(t.form, t.lemma) for t in targets(sentences)] == [("banks", "bank"), ("bank", "bank")]
    assert {(s.language, s.meta["genre"]) for s in sentences} == {("en", "news")}
    recorded = {**options, "language": "en", "reader": FORMATS[file.name][0]}
    assert identities(file, **options)[0][2] == recorded


def test_packed_is_the_same_source_as_unpacked(file, tmp_path):
    compressed = write(tmp_path / f"{file.name}.gz", gzip.compress(file.read_bytes()))
    assert identities(compressed) == identities(file)
    assert read(compressed) == read(file)
    with zipfile.ZipFile(tmp_path / "download.zip", "w") as archive:
        archive.write(file, f"corpus/{file.name}")
    assert identities(tmp_path / "download.zip") == identities(file.parent)
    assert read(tmp_path / "download.zip") == read(file.parent)


def test_side_files_stay_out(file, caplog):
    alone = read(file.parent)
    for name in ("README", "LICENSE.txt", "notes.md", "system.key"):
        write(file.with_name(name), "Please cite us.\n")
    write(file.with_name("judgments.csv"), "pair,judgment\n1,4\n")
    write(file.with_name("settings.json"), "[1, 2]")
    write(file.with_name(".DS_Store"), b"\0\1")
    assert read(file.parent) == alone
    [notice] = [message for message in caplog.messages if "Passed over" in message]
    assert "README" in notice
    assert "judgments.csv" in notice


@pytest.mark.parametrize("name", TEXT_FORMATS)
def test_however_it_was_saved(name, tmp_path):
    content = FORMATS[name][1]
    clean = read(write(tmp_path / name, content))
    for way, save in SAVED_AS.items():
        assert read(write(tmp_path / name, save(content))) == clean, way


@pytest.mark.parametrize("name", TEXT_FORMATS)
def test_windows_1252_is_named_and_then_read(name, tmp_path):
    content = FORMATS[name][1]
    line = content[: content.index("é")].count("\n") + 1
    file = write(tmp_path / name, content, "cp1252")
    message = refusal(file)
    assert f"{name}, line {line}:" in message
    assert "encoding='cp1252'" in message
    assert texts(read(file, encoding="windows-1252")) == TEXTS


@pytest.mark.parametrize("name", FORMATS)
def test_damage_is_refused_or_read_but_never_a_crash(name, tmp_path):
    content = FORMATS[name][1]
    whole = content if isinstance(content, bytes) else content.encode()
    for at in range(1, len(whole), len(whole) // 12):
        for damaged in (whole[:at], whole[:at] + b'\t"<' + whole[at + 3 :]):
            try:
                sentences = read(write(tmp_path / name, damaged))
            except InputError as error:
                message = str(error)
            else:
                message = name
                for sentence in sentences:
                    assert_well_formed(sentence)
            assert name in message
