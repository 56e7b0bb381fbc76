import zipfile

import pytest

import sensebase
from sensebase import InputError
from sensebase.ingest import staging, text_rows
from sensebase.store.log.commits import Log
from tests.stores import column, files_of, one, save_labels, token_ids, vectors_for


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / "texts"
    folder.mkdir()
    (folder / "a.txt").write_text("The bank rose. The river rose. It closed.")
    (folder / "b.txt").write_text("A bright child. A loan.")
    return folder


def texts(db):
    return column(db, "SELECT text FROM sentences ORDER BY sentence_id")


def test_tokens_point_into_their_text(db, monkeypatch):
    monkeypatch.setattr(text_rows, "FILE_TOKENS", 3)
    db.ingest([{"text": "A 🦩 sat.", "text_pair": "It rose."}, {"text": "Two"}], corpus="c")
    rows = db.sql("""
        SELECT token_id, sentence_id, segment, position, form,
               if(segment = 0, text, text_pair)[char_start + 1:char_end] = form
        FROM occurrences ORDER BY token_id
    """).fetchall()
    places = [(0, 0, n) for n in range(4)] + [(0, 1, n) for n in range(4, 7)] + [(1, 0, 0)]
    forms = ["A", "🦩", "sat", ".", "It", "rose", ".", "Two"]
    assert rows == [(n, *places[n], form, True) for n, form in enumerate(forms)]


def test_the_same_source_adds_nothing_however_it_is_named(db, folder):
    db.ingest(folder / "a.txt", corpus="c")
    db.ingest(folder, corpus="c")
    assert len(texts(db)) == 5
    before = files_of(db.path)
    moved = folder.rename(folder.with_name("moved"))
    for again in (moved / "a.txt", moved / "b.txt"):
        assert len(db.ingest(again, corpus="c")) == 0
    assert files_of(db.path) == before


def test_files_of_one_name_are_told_apart_by_where_they_came_from(db, tmp_path):
    old, new = (tmp_path / year / "text.txt" for year in ("1900", "2000"))
    for path in (old, new):
        path.parent.mkdir()
        path.write_text(f"Written in {path.parent.name}.")
    db.ingest(old, corpus="c")
    with pytest.raises(InputError, match=r"from .*1900"):
        db.ingest(new, corpus="c")
    db.ingest([old, new], corpus="c")
    assert len(db.ingest(new, corpus="c", replace=True)) == 0
    assert texts(db) == ["Written in 1900.", "Written in 2000."]


def test_an_archives_members_are_sources_of_their_own(db, tmp_path):
    for months in (["jan", "feb"], ["mar"]):
        with zipfile.ZipFile(tmp_path / "batch.zip", "w") as archive:
            for month in months:
                archive.writestr(f"{month}.txt", f"It is {month}.")
        db.ingest(tmp_path / "batch.zip", corpus="c", replace=True)
    assert texts(db) == ["It is feb.", "It is jan.", "It is mar."]


def test_a_store_inside_the_folder_is_not_read_as_text(folder):
    db = sensebase.open(folder / "store", create=True)
    db.ingest(folder, corpus="c")
    assert len(db.ingest(folder, corpus="c")) == 0


def test_a_new_name_appends_and_a_twin_is_reported(db, folder, caplog):
    db.ingest(folder, corpus="c")
    (folder / "copy.txt").write_bytes((folder / "b.txt").read_bytes())
    db.ingest(folder, corpus="c")
    assert len(texts(db)) == 7
    assert "texts/copy.txt has the same content as texts/b.txt" in caplog.text


def test_a_larger_limit_extends(db, folder):
    db.ingest(folder, corpus="whole")
    whole = texts(db)
    db.drop(corpus="whole")
    for limit, stored in ((2, 2), (1, 2), (4, 4), (None, 5)):
        db.ingest(folder, corpus="c", limit=limit)
        assert texts(db) == whole[:stored]
    assert len(db.verify()) == 0


def test_a_limit_counts_aligned_rows(db):
    rows = [
        {"text": f"{language} {n}", "language": language, "parallel_id": str(n)}
        for language in ("de", "en")
        for n in range(3)
    ]
    db.ingest(rows, corpus="c", parallel=True, limit=1)
    db.ingest(rows, corpus="c", parallel=True, limit=2)
    assert sorted(texts(db)) == ["de 0", "de 1", "en 0", "en 1"]


def test_a_missing_translation_does_not_move_the_limit(db, tmp_path):
    for language, lines in (("de", "eins\n\ndrei\n"), ("en", "one\ntwo\nthree\n")):
        (tmp_path / f"news.{language}.txt").write_text(lines)
    paths = sorted(tmp_path.glob("news.*"))
    db.ingest(paths, corpus="c", parallel=True, limit=2)
    assert texts(db) == ["eins", "one", "two"]
    before = files_of(db.path)
    db.ingest(paths, corpus="c", parallel=True, limit=2)
    assert files_of(db.path) == before


def test_translations_added_later_must_line_up_with_the_stored_ones(db, tmp_path):
    def add(folder, language, rows):
        path = tmp_path / folder / f"news.{language}.txt"
        path.parent.mkdir(exist_ok=True)
        path.write_text("".join(f"{folder} {n}\n" for n in range(rows)))
        db.ingest(path.parent, corpus="c", parallel=True)

    add("first", "en", 3)
    add("second", "de", 3)
    with pytest.raises(InputError, match=r"news\.fr\.txt has 2 and the stored .* has 3"):
        add("third", "fr", 2)
    with pytest.raises(InputError, match="would count twice"):
        add("fourth", "en", 3)
    assert len(texts(db)) == 6


def test_the_same_text_in_another_format_is_reported(db, folder, caplog):
    db.ingest(folder, corpus="c")
    db.ingest([{"text": "It closed."}, {"text": "A loan."}, {"text": "New."}], corpus="c")
    assert "2 of the 3 new sentences are in the corpus c already" in caplog.text


def test_a_lemma_without_uses_is_reported(db, folder, caplog):
    db.ingest(folder, corpus="c", lemma="bnak")
    assert "No use of 'bnak'" in caplog.text


def test_a_changed_source_needs_replace_which_spares_the_others(db, folder, caplog):
    db.ingest(folder, corpus="c")
    ids = token_ids(db)
    db.add_vectors(ids, vectors_for(ids), model="m", layer=0)
    save_labels(Log(db.path), "mine", ids[[0, 1, -1]], ["x", "y", "z"])
    kept = column(db, "SELECT token_id FROM occurrences WHERE source LIKE '%b.txt' ORDER BY 1")
    (folder / "a.txt").write_text("All new.")
    before = files_of(db.path)
    with pytest.raises(InputError, match=r"texts/a\.txt .* other content. Give replace=True"):
        db.ingest(folder, corpus="c")
    with pytest.raises(InputError, match=r"other options \(language=None\)"):
        db.ingest(folder / "b.txt", corpus="c", language="de")
    assert files_of(db.path) == before

    db.ingest(folder, corpus="c", replace=True)
    assert "loses 2 labels of mine" in caplog.text
    assert texts(db) == ["A bright child.", "A loan.", "All new."]
    assert column(db, "SELECT token_id FROM embeddings ORDER BY 1") == kept
    assert column(db, "SELECT label FROM labels") == ["z"]
    assert len(db.verify()) == 0


def test_nothing_of_a_malformed_input_is_stored(db, folder):
    (folder / "c.jsonl").write_text('{"text": "Fine."}\n{"text": \n')
    before = files_of(db.path)
    with pytest.raises(InputError, match=r"c\.jsonl.*2"):
        db.ingest(folder, corpus="c")
    assert files_of(db.path) == before


def test_a_limit_does_not_hide_a_faulty_pair(db, tmp_path):
    pair = "bank\tN\t1-1\tThe bank closed .\tA bank opened .\n"
    (file := tmp_path / "dev.data.txt").write_text(pair + "row\tV\n" + pair * 50)
    with pytest.raises(InputError, match="line 2"):
        db.ingest(file, corpus="c", limit=4)


@pytest.mark.parametrize("rows", [10, 200])
def test_a_limit_does_not_hide_a_notice_or_repeat_it(db, tmp_path, caplog, rows):
    (file := tmp_path / "a.csv").write_text(
        "text,lemma\nA [river].,bank\n" + "A [bank].,bank\n" * rows
    )
    db.ingest(file, corpus="c", limit=4)
    assert caplog.text.count("line 2: the target is not a known form") == 1


def raganato(folder, ids, keys):
    words = (
        f"<sentence><instance lemma='bank'\n id='{id_}'>bank</instance></sentence>" for id_ in ids
    )
    (folder / "a.gold.key.txt").write_text("".join(f"{key} bank%1:14:00::\n" for key in keys))
    (file := folder / "a.data.xml").write_text(f"<corpus><text>{''.join(words)}</text></corpus>")
    return file


def dwug(folder, ids, keys):
    uses = ["lemma\tgrouping\tidentifier\tcontext\tindexes_target_token"]
    uses += [f"bank_nn\t1\t{id_}\tA bank.\t2:6" for id_ in ids]
    clusters = ["identifier\tcluster", *(f"{key}\t0" for key in keys)]
    for name, lines in {
        "data/bank_nn/uses.csv": uses,
        "clusters/opt/bank_nn.csv": clusters,
    }.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("\n".join(lines))
    return folder / "data/bank_nn/uses.csv"


@pytest.mark.parametrize("write", [raganato, dwug])
def test_a_limit_does_not_hide_a_key_from_another_release(db, tmp_path, write):
    ids = [f"use{n}" for n in range(200)]
    with pytest.raises(InputError, match=r"keys for 1 instances .* 'stray'"):
        db.ingest(write(tmp_path, ids, [*ids, "stray"]), corpus="c", limit=4)
    db.ingest(write(tmp_path, ids, ids), corpus="c", limit=4)
    assert one(db, "SELECT count(sense) FROM tokens") == 4


def test_a_limit_does_not_hide_instances_without_a_key(db, tmp_path, caplog):
    ids = [f"use{n}" for n in range(200)]
    db.ingest(raganato(tmp_path, ids, ids[1:]), corpus="c", limit=100)
    assert caplog.text.count("1 of 101 instances have no gold key") == 1


@pytest.mark.parametrize("rival_corpus", ["c", "other"])
def test_a_rival_between_reading_and_committing(db, folder, monkeypatch, rival_corpus):
    reserve = staging._reserve

    def overtaken(log, staged):
        monkeypatch.setattr(staging, "_reserve", reserve)
        db.ingest(folder / "a.txt", corpus=rival_corpus)
        return reserve(log, staged)

    monkeypatch.setattr(staging, "_reserve", overtaken)
    db.ingest(folder, corpus="c")
    assert one(db, "SELECT count(*) FROM sentences WHERE corpus = 'c'") == 5
    assert len(db.verify()) == 0


def test_an_inventory_is_added_once_and_replaced_on_request(db, tmp_path):
    path = tmp_path / "mine.csv"
    path.write_text("lemma,pos,sense,gloss\nbank,NOUN,river,land by water\n")
    assert db.add_inventory(path)["name"] == ["mine"]
    assert len(db.add_inventory(path)) == 0
    path.write_text("lemma,pos,sense,gloss\nbank,NOUN,river,a shore\n")
    with pytest.raises(InputError, match="replace=True"):
        db.add_inventory(path)
    db.add_inventory(path, replace=True)
    assert column(db, "SELECT gloss FROM senses") == ["a shore"]
    db.drop(inventory="mine")
    assert column(db, "SELECT gloss FROM senses") == []


def test_semcor_has_its_published_counts(db, public_corpus):
    db.ingest(public_corpus("semcor3.0"), corpus="semcor")
    db.add_inventory(public_corpus("wordnet-3.0"))
    counts = (
        "SELECT count(DISTINCT document), count(DISTINCT sentence_id), count(*) FROM occurrences"
    )
    assert db.sql(counts).fetchall()[0] == (352, 37_176, 778_587)
    assert db.sql("""
        SELECT count(DISTINCT token_id), count(DISTINCT sense)
        FROM (SELECT token_id, unnest(senses) AS sense FROM tokens) SEMI JOIN senses USING (sense)
    """).fetchall()[0] == (226_036, 33_362)
    assert one(db, "SELECT count(*) FROM senses WHERE inventory = 'wordnet'") == 206_941


def test_a_test_instance_is_never_counted_twice(db, public_corpus):
    sets = public_corpus("raganato") / "Evaluation_Datasets"
    db.ingest(sets / "semeval2007", corpus="test")
    with pytest.raises(InputError, match="would count twice"):
        db.ingest(sets / "ALL", corpus="test")
    db.ingest(sets, corpus="all")
    assert one(db, "SELECT count(*) FROM tokens WHERE is_target AND corpus = 'all'") == 7253
