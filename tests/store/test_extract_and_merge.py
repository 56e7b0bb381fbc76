import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

import sensebase
from sensebase import InputError, QueryError
from sensebase.schema.tables import TABLES
from sensebase.store.files import parquet
from sensebase.store.files.parquet import read_file, write_file
from sensebase.store.log.commits import Log
from sensebase.store.log.entries import Change, Partition
from tests.store.damage import QUERIES, answers, label
from tests.store.faults import StoppedError, at_step, stop, watching
from tests.stores import bank_records, column, contents, files_of, fill, one, token_ids, vectors_for


@pytest.fixture
def other(tmp_path):
    return sensebase.open(tmp_path / "other", create=True)


def rows(db, query):
    return db.sql(f"{query} ORDER BY ALL").fetchall()


def distinct(*stores):
    return sorted({str(row) for store in stores for row in contents(store)})


def embed_by_word(db, model="m", seed=0):
    """Vectors that depend on a token's text and place, and so are the same in any store."""
    found = db.sql("SELECT token_id, hash(text, position) % 100000 FROM occurrences").fetchall()
    ids, keys = zip(*found, strict=True)
    db.add_vectors(ids, vectors_for(keys, seed=seed), model=model, layer=1)


def test_an_extract_has_whole_sentences_and_the_matching_tokens_vectors_and_labels(copy, tmp_path):
    banks = token_ids(copy, "sense = 'money'")
    label(copy, {banks[0]: "first", banks[1]: "retracted"})
    label(copy, {banks[0]: "second", banks[1]: None})
    before = files_of(copy.path)
    copy.extract(tmp_path / "new" / "small", where="sense = 'money'", layers=2)
    small = sensebase.open(tmp_path / "new" / "small")
    chosen = "sentence_id IN (SELECT sentence_id FROM tokens WHERE sense = 'money')"
    assert rows(small, "FROM occurrences") == rows(copy, f"FROM occurrences WHERE {chosen}")
    assert rows(small, "FROM embeddings") == rows(
        copy, "FROM embeddings WHERE sense = 'money' AND layer = 2"
    )
    assert rows(small, "SELECT token_id, label FROM labels") == [(banks[0], "second")]
    assert rows(small, "FROM senses") == rows(copy, "FROM senses")
    assert small.default()[0] == {"model": "m", "layer": 2}
    assert small.neighbors(token_id=int(banks[0]), k=9)["sense"] == ["money"] * 3
    assert len(small.verify()) == 0
    assert files_of(copy.path) == before
    assert [path.name for path in (tmp_path / "new").iterdir()] == ["small"]

    small.ingest([{"text": "More."}], corpus="c")
    assert token_ids(small, "form = 'More'") > token_ids(copy).max()


def test_an_extract_of_everything_answers_alike(whole, expected, tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "_FILE_BYTES", 1)
    (tmp_path / "all").mkdir()
    (tmp_path / "all" / ".DS_Store").touch()
    whole.extract(tmp_path / "all")
    assert answers(tmp_path / "all")[: len(QUERIES)] == expected[: len(QUERIES)]


def test_an_extract_keeps_its_model_and_sentence_vectors(db, tiny_model, tmp_path, monkeypatch):
    # An extract looks for a local model in the working directory.
    monkeypatch.chdir(Path(tiny_model).parent)
    db.ingest(bank_records(), corpus="c", model=tiny_model, name="t", pool="cls", progress=False)
    embed_by_word(db)
    db.extract(tmp_path / "small", where="sense = 'river'", model="t")
    small = sensebase.open(tmp_path / "small")
    assert rows(small, "FROM sentence_embeddings") == rows(
        db, "FROM sentence_embeddings WHERE sentence_id < 2"
    )
    assert column(small, "SELECT model FROM models") == ["t"]
    assert small.neighbors(bank_records()[1]["text"], k=1)[0]["score"] == pytest.approx(1, abs=1e-3)


def test_part_of_a_file_is_not_taken_for_the_whole_and_hides_its_path(db, tmp_path):
    (text := tmp_path / "private" / "a.txt").parent.mkdir()
    text.write_text("One bank.\nTwo rivers.\n")
    db.ingest(text, corpus="c", language="en")
    db.extract(tmp_path / "small", where="form = 'bank'")
    assert not any(b"private" in path.read_bytes() for path in tmp_path.glob("small/log/*"))
    with pytest.raises(InputError, match="may be only part of it"):
        sensebase.open(tmp_path / "small").ingest(text, corpus="c", language="en")


@pytest.mark.parametrize(
    ("folder", "options", "message"),
    [
        ("small", {"where": "lemma = 'none'"}, "No token matches"),
        ("small", {"layers": 0}, "only at 1-2"),
        ("small", {"model": "x"}, "no model named 'x'"),
        (".", {}, "not empty"),
        ("copy/inside", {}, "inside a store"),
    ],
)
def test_a_mistaken_extract_writes_nothing(copy, tmp_path, folder, options, message):
    before = sorted(tmp_path.rglob("*"))
    with pytest.raises((InputError, QueryError), match=message):
        copy.extract(tmp_path / folder, **options)
    assert sorted(tmp_path.rglob("*")) == before


def test_a_merge_puts_vectors_and_labels_on_the_same_words_under_other_ids(db, other, tmp_path):
    db.ingest(bank_records()[:3], corpus="c")
    other.ingest([{"text": "Only theirs."}], corpus="d")
    other.ingest(bank_records()[1:], corpus="c")
    embed_by_word(db)
    for model in ("m", "n"):
        embed_by_word(other, model)
    label(other, dict.fromkeys(token_ids(other, "is_target"), "theirs"))
    label(db, {0: "ours"})
    (tmp_path / "own.csv").write_text("sense,lemma,pos,gloss\nriver,bank,NOUN,a shore\n")
    other.add_inventory(tmp_path / "own.csv")
    wanted, before = distinct(db, other), files_of(other.path)

    assert "2 sentences were in both stores." in db.merge(other.path).notes
    assert sorted(map(str, contents(db))) == wanted
    assert rows(db, "FROM senses") == rows(other, "FROM senses")
    copied = "SELECT token_id, sentence_id, form"
    assert rows(db, f"{copied} FROM embeddings WHERE model = 'm'") == rows(
        db, f"{copied} FROM tokens"
    )
    assert len(db.verify()) == 0
    assert not any(note.startswith("Unfinished") for note in db.info().notes)
    assert files_of(other.path) == before

    before = files_of(db.path)
    assert len(db.merge(other.path)) == len(db.merge(db.path)) == 0
    assert files_of(db.path) == before


def test_a_merge_into_an_empty_store_answers_alike(whole, db):
    db.merge(whole.path)
    assert contents(db) == contents(whole)
    assert db.default()[0] == whole.default()[0]


def test_the_commands_make_the_stores_that_they_need(whole, cli, tmp_path):
    small, new = tmp_path / "small", tmp_path / "new"
    where = ["--where", "sense = 'river'", "--layers", 1]
    assert "2 matching tokens" in cli("extract", small, *where, "--store", whole.path).out
    assert cli("merge", tmp_path / "none", "--store", new).code == 1
    assert not new.exists()
    assert cli("merge", small, "--rename", "m=n", "--store", new).code == 0
    assert column(sensebase.open(new), "SELECT model FROM embeddings") == ["n", "n"]


def test_a_file_that_each_store_has_some_of_becomes_whole(db, other, tmp_path):
    (text := tmp_path / "texts" / "a.txt").parent.mkdir()
    text.write_text("Yes.\nA bank.\nYes.\nA river.\nYes.\n")
    db.ingest(text, corpus="c", language="en", limit=3)
    other.ingest([{"text": "Other"}, {"text": "words"}], corpus="d")
    other.ingest(text.parent, corpus="c", language="en")
    label(other, dict(zip(token_ids(other, "form = 'Yes'"), "123", strict=True)))
    db.merge(other.path)
    assert column(db, "SELECT text FROM sentences WHERE corpus = 'c' ORDER BY sentence_id") == (
        text.read_text().splitlines()
    )
    assert column(db, "SELECT label FROM labels ORDER BY token_id") == ["1", "2", "3"]
    assert len(db.ingest(text, corpus="c", language="en")) == 0
    assert len(db.verify()) == 0


def test_a_colleagues_corrections_come_back_to_the_very_sentences(db, tmp_path):
    db.ingest([{"text": "Yes."}] * 3, corpus="c")
    ids = token_ids(db, "form = 'Yes'")
    label(db, dict.fromkeys(ids, "old"))
    db.extract(tmp_path / "theirs", where=f"token_id >= {ids[1]}")
    label(sensebase.open(tmp_path / "theirs"), {ids[1]: "new", ids[2]: None})
    db.merge(tmp_path / "theirs")
    assert rows(db, "SELECT token_id, label FROM labels") == [(ids[0], "old"), (ids[1], "new")]
    assert one(db, "SELECT count(*) FROM sentences") == 3


def test_syntax_follows_its_words_and_another_parse_is_reported(db, other, tmp_path):
    def ingest(store, relations):
        path = tmp_path / "bank.conllu"
        rest = "2\tsink\tsink\tVERB\t_\t_\t0\troot\t_\t_\n\n"
        lines = (f"1\t{w}\t{w}\tNOUN\t_\t_\t2\t{r}\t_\t_\n{rest}" for w, r in relations.items())
        path.write_text("".join(lines))
        store.ingest(path, corpus="c")

    ingest(db, {"ships": "nsubj", "banks": "nsubj"})
    ingest(other, {"boats": "obl", "banks": "obj", "ships": "nsubj"})
    for _ in range(2):
        assert "1 shared words are parsed differently" in db.merge(other.path).notes[-1]
    assert rows(
        db,
        "SELECT word.form, deprel, verb.form FROM tokens word JOIN syntax USING (token_id) "
        "JOIN tokens verb ON verb.token_id = word.token_id + head_offset",
    ) == [("banks", "nsubj", "sink"), ("boats", "obl", "sink"), ("ships", "nsubj", "sink")]


def test_two_files_of_one_name_are_both_kept(db, other, tmp_path):
    for store, words in ((db, "A bank."), (other, "A river.")):
        (tmp_path / "a.txt").write_text(words)
        store.ingest(tmp_path / "a.txt", corpus="c", language="en")
    db.merge(other.path)
    assert one(db, "SELECT count(DISTINCT source) FROM sentences") == 2
    db.ingest(tmp_path / "a.txt", corpus="c", language="en", replace=True)
    assert len(db.verify()) == 0


@pytest.mark.parametrize("kind", ["values", "options"])
def test_a_name_that_means_two_models_is_refused(db, other, tiny_model, kind):
    for seed, store in enumerate((db, other)):
        store.ingest(bank_records(), corpus="c")
        if kind == "values":
            embed_by_word(store, seed=seed)
        else:
            store.embed(tiny_model, name="m", subwords=["mean", "first"][seed], progress=False)
    before = files_of(db.path)
    with pytest.raises(InputError, match=r"m names two models.*rename=\{'m': 'NEW_NAME'\}"):
        db.merge(other.path)
    assert files_of(db.path) == before
    db.merge(other.path, rename={"m": "theirs"})
    np.testing.assert_array_equal(db.vectors(model="theirs")[1], other.vectors()[1])
    assert len(db.verify()) == 0


def test_an_instance_with_two_annotations_is_refused(db, other):
    for store, sense in ((db, "river"), (other, "money")):
        record = {"text": "A [bank].", "sense": sense, "instance_id": "d0.t0", "dataset": "test"}
        store.ingest([record], corpus="c")
    with pytest.raises(InputError, match=r"instance_id d0\.t0 .* count twice"):
        db.merge(other.path)
    db.merge(other.path, rename={"c": "d"})
    assert rows(db, "SELECT corpus, sense FROM tokens WHERE is_target") == [
        ("c", "river"),
        ("d", "money"),
    ]


def test_two_inventories_of_one_name_are_refused(db, other, tmp_path):
    for store, gloss in ((db, "ours"), (other, "theirs")):
        (tmp_path / "own.csv").write_text(f"sense,lemma,pos,gloss\nriver,bank,NOUN,{gloss}\n")
        store.add_inventory(tmp_path / "own.csv")
    with pytest.raises(InputError, match="different senses under the name own"):
        db.merge(other.path)
    with pytest.raises(InputError, match="nothing named 'onw'"):
        db.merge(other.path, rename={"onw": "new"})
    db.merge(other.path, rename={"own": "new"})
    assert rows(db, "SELECT inventory, gloss FROM senses") == [("new", "theirs"), ("own", "ours")]


def test_a_merge_that_another_writer_overtakes_stores_text_once(db, other, monkeypatch):
    fill(other)
    copy_rows = parquet.copy_rows

    def overtaken(*arguments):
        sensebase.open(db.path).ingest(bank_records(), corpus="c")
        return copy_rows(*arguments)

    monkeypatch.setattr("sensebase.store.maintenance.merging.copy_rows", overtaken)
    db.merge(other.path)
    assert contents(db) == contents(other)


@pytest.mark.slow
def test_a_merge_that_is_stopped_anywhere_says_so_and_resumes(whole, db, tmp_path):
    db.ingest(bank_records()[2:4], corpus="c")
    old, wanted, partial = contents(db), contents(whole), 0
    for number in range(0, 1000, 4):
        store = sensebase.open(shutil.copytree(db.path, tmp_path / str(number)))
        try:
            with watching(at_step(number, stop)):
                store.merge(whole.path)
            break
        except StoppedError:
            if contents(store) not in (old, wanted):
                assert any(note.startswith("Unfinished") for note in store.info().notes)
                partial += 1
        store.merge(whole.path)
        assert contents(store) == wanted
        assert len(store.verify()) == 0
    assert partial


def test_tables_of_kinds_to_come_are_carried_along(tmp_path, monkeypatch):
    schema = pa.schema({"token_id": pa.int64(), "note": pa.string()})
    monkeypatch.setitem(TABLES, "notes", schema)
    first, last = (sensebase.open(tmp_path / name, create=True) for name in ("first", "last"))
    fill(first)
    notes = first.sql("SELECT token_id, form AS note FROM tokens").to_arrow_table()
    file = write_file(first.path, Partition("notes", "c"), notes)
    Log(first.path).commit(lambda _: Change("test", [file]))

    first.extract(tmp_path / "small", where="sense = 'money'")
    last.ingest([{"text": "Other words first."}], corpus="c")
    last.merge(tmp_path / "small", rename={"m": "n"})
    state = Log(last.path).read()
    (kept,) = (read_file(last.path, file) for file in state.table_files("notes"))
    assert [tuple(row.values()) for row in kept.to_pylist()] == rows(
        last, "SELECT token_id, form FROM tokens WHERE sentence_id > 0"
    )
    assert len(last.verify()) == 0
