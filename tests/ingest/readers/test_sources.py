import bz2
import gzip
import hashlib
import io
import lzma
import tarfile
import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from sensebase.ingest.readers.sources import open_sources
from sensebase.ingest.records import ReadOptions
from tests.ingest.readers.reading import identities, read, refusal, targets, texts, write
from tests.ingest.readers.samples import FORMATS, RECORDS, TEXTS, delimited


def names(data):
    return [name for name, _, _ in identities(data)]


def tar(members, mode="w:gz"):
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode=mode) as archive:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return stream.getvalue()


def test_a_folder_is_read_in_order_of_name(tmp_path, monkeypatch):
    for name in ("b.txt", "a/z.txt", "a/c.txt"):
        write(tmp_path / "news" / name, f"This is {name}")
    assert names(tmp_path / "news") == ["news/a/c.txt", "news/a/z.txt", "news/b.txt"]
    assert identities(tmp_path / "news")[2][1] == hashlib.sha256(b"This is b.txt").hexdigest()
    monkeypatch.chdir(tmp_path / "news")
    assert identities(".") == identities(tmp_path / "news")


def test_files_of_one_name_are_told_apart(tmp_path):
    files = [write(tmp_path / year / "uses.txt", f"It was {year}.") for year in ("2000", "1900")]
    assert names(files) == ["2000/uses.txt", "1900/uses.txt"]
    assert names(iter(files)) == ["1900/uses.txt", "2000/uses.txt"]


def test_a_file_is_read_once_however_often_it_is_reached(tmp_path, caplog):
    file = write(tmp_path / "news" / "a.txt", "Hello there.")
    write(tmp_path / "news.tar.gz", tar({"news/a.txt": b"Hello there."}))
    assert texts(read([tmp_path, file])) == ["Hello there."]
    assert "read once" in caplog.text


def test_a_link_back_up_does_not_loop(tmp_path):
    write(tmp_path / "news" / "a.txt", "Hello there.")
    (tmp_path / "news" / "again").symlink_to(tmp_path / "news")
    assert names(tmp_path / "news") == ["news/a.txt"]


@pytest.mark.parametrize(
    ("name", "content", "source"),
    [
        ("a.txt.bz2", bz2.compress(b"Hello."), "a.txt"),
        ("a.txt.xz", lzma.compress(b"Hello."), "a.txt"),
        ("flat.tgz", tar({"./a.txt": b"Hello.", "__MACOSX/a.txt": b"\0"}), "flat/a.txt"),
        ("nest.tar", tar({"in/a.txt.gz": gzip.compress(b"Hello.")}, "w"), "in/a.txt"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_archives(tmp_path, name, content, source):
    file = write(tmp_path / name, content)
    assert names(file) == [source]
    assert texts(read(file)) == ["Hello."]


def test_unpacked_files_are_removed(tmp_path, monkeypatch):
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(scratch))
    with open_sources(write(tmp_path / "a.txt.gz", gzip.compress(b"Hello.")), ReadOptions()):
        assert list(scratch.rglob("a.txt"))
    assert not list(scratch.iterdir())


@pytest.mark.parametrize("name", ["a.zip", "a.tar.gz", "a.txt.gz", "a.txt.xz"])
def test_a_download_cut_short(tmp_path, name):
    whole = tar({"a.txt": np.random.default_rng(0).bytes(5000)})
    assert f"{name} cannot be unpacked" in refusal(write(tmp_path / name, whole[:2000]))


def test_a_member_outside_the_archive(tmp_path):
    assert "outside" in refusal(write(tmp_path / "a.tgz", tar({"../a.txt": b"Hello."})))


def test_unpacked_size_is_limited(tmp_path, monkeypatch):
    monkeypatch.setattr("sensebase.ingest.readers.archives.MAX_UNPACKED_BYTES_AT_ANY_RATIO", 1000)
    blank = b" " * 2_000_000
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.txt", blank)
    write(tmp_path / "a.tgz", tar({"a.txt": blank}))
    write(tmp_path / "a.txt.gz", gzip.compress(blank))
    for name in ("a.zip", "a.tgz", "a.txt.gz"):
        assert f"{name} unpacks to over" in refusal(tmp_path / name)


def test_nesting_is_limited(tmp_path):
    content = b"Hello."
    for _ in range(4):
        content = gzip.compress(content)
    assert "nest" in refusal(write(tmp_path / "a.txt.gz.gz.gz.gz", content))


def test_line_and_sentence_length_are_limited(tmp_path):
    long = write(tmp_path / "a.txt", "Hello.\n" + "a" * 10_000_001)
    assert "a.txt, line 2: the line has over 10,000,000" in refusal(long)
    assert "line 1: a sentence of 100,001" in refusal(write(tmp_path / "b.txt", "a" * 100_001))
    assert "record 1: a sentence of 100,001" in refusal([{"text": "a" * 100_001}])


@pytest.mark.parametrize(
    ("name", "content"),
    [("a.pdf", b"%PDF-1.7"), ("a.docx", b"PK\x03\x04"), ("a.html", b"<html><p>Hello.</p></html>")],
)
def test_other_formats_are_not_taken_for_text(tmp_path, name, content):
    assert f"{name} is in no format" in refusal(write(tmp_path / name, content))
    assert f"found only {name}" in refusal(tmp_path)


def test_a_reader_may_be_named_for_a_folder(tmp_path):
    write(tmp_path / "notes.md", "One. Two.\n")
    write(tmp_path / "README.md", "Please cite us.")
    assert texts(read(tmp_path, reader="lines")) == ["One. Two."]


def test_raw_text_beside_a_treebank_is_not_read_again(tmp_path):
    write(tmp_path / "a.conllu", FORMATS["a.conllu"][1])
    write(tmp_path / "a.txt", FORMATS["a.txt"][1])
    assert texts(read(tmp_path)) == TEXTS


@pytest.mark.parametrize(
    ("options", "told"),
    [
        ({"reader": "word"}, "no reader 'word'"),
        ({"language": "German"}, "'German' is not a language code"),
        ({"encoding": "ansi-ish"}, "no encoding 'ansi-ish'"),
        ({"encoding": "base64"}, "no encoding 'base64'"),
        ({"columns": {"Satz": "text"}}, "'Satz' is not a role"),
        ({"columns": {"text": "Satz"}}, "columns=: only a table has columns"),
        ({"lemma": " "}, "lemma is empty"),
    ],
)
def test_wrong_options(tmp_path, options, told):
    assert told in refusal(write(tmp_path / "a.txt", "Hello."), **options)


@pytest.mark.parametrize(
    ("data", "told"),
    [
        ("nowhere.txt", "no file or folder 'nowhere.txt'"),
        (["She sat on the bank."], "as a record"),
        ("", "not a path"),
        ([], "has no rows"),
        ({"text": "Hello."}, "type dict"),
        (7, "type int"),
        ([{"text": "Hello."}, "Hello."], "Record 2"),
        ([{"text": "Hello."}, {"text": "\ud800"}], "record 2"),
        ([{"Satz": "Hallo."}], "'Satz'"),
    ],
)
def test_wrong_data(data, told):
    assert told in refusal(data)


def test_records_from_any_library_are_one_source(tmp_path):
    frames = [pd.DataFrame(RECORDS), pa.Table.from_pylist(RECORDS), tuple(RECORDS)]
    expected = read(write(tmp_path / "a.csv", delimited(RECORDS)))
    for frame in frames:
        assert read(frame) == expected
        assert identities(frame) == identities(iter(RECORDS))
    assert names(RECORDS[:1]) != names(RECORDS)


def test_polars():
    polars = pytest.importorskip("polars")
    assert identities(polars.DataFrame(RECORDS)) == identities(RECORDS)


def test_a_dataframes_gaps_and_types():
    frame = pd.DataFrame(
        {
            "text": ["A bank.", "No target."],
            "start": [2, None],
            "end": pd.array([6, None], dtype="Int64"),
            "year": [1900, np.nan],
            "day": pd.to_datetime(["2001-02-03", None]),
            "mixed": [np.int64(1), "x"],
        }
    )
    sentences = read(frame)
    assert [token.form for token in targets(sentences)] == ["bank"]
    assert [sentence.meta for sentence in sentences] == [
        {"year": "1900", "day": "2001-02-03", "mixed": "1"},
        {"mixed": "x"},
    ]
