import io
import json
import os
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import flask
import numpy as np
import pyarrow.parquet as pq
import pytest
import yaml

import sensebase
from sensebase import InputError, StoreError
from sensebase.explorer.sandbox import Sandbox
from sensebase.explorer.sql_worker import Limits
from sensebase.store.index import searcher
from tests.docs.manual import shell_steps, text_of
from tests.store.index.clustered import add_corpus
from tests.store.remote.servers import hub, serving
from tests.stores import bank_records, column, contents, fill, one, token_ids, vectors_for

COMMAND = [sys.executable, "-m", "sensebase"]


def add_models(db, *names):
    ids = token_ids(db)
    for seed, name in enumerate(names, 1):
        for layer in (1, 2):
            db.add_vectors(ids, vectors_for(ids, width=600, seed=seed), model=name, layer=layer)


def data_paths(server, method):
    return [path for path in server.paths(method) if "/data/" in path]


def test_a_push_sends_what_is_new_and_the_log_last(db, s3):
    ids = fill(db)
    db.push(s3.url)
    assert [path.split("/")[2] for path in s3.server.paths("PUT")[-2:]] == ["log", "sensebase.json"]
    first = sensebase.open(s3.url)
    assert contents(first) == contents(db)

    s3.server.requests.clear()
    assert not len(db.push(s3.url))
    assert not s3.server.paths("PUT")
    db.label([{"token_id": ids[0], "label": "x"}], save="mine")
    assert db.push(s3.url)["view"] == ["labels"]
    assert len(data_paths(s3.server, "PUT")) == 1
    assert not column(sensebase.open(s3.url, at=1), "FROM labels")
    assert contents(sensebase.open(s3.url)) == contents(db)


@pytest.mark.slow
@pytest.mark.parametrize("moment", ["/c-o-layer2-", "/sensebase.json"])
def test_a_killed_push_shows_nothing_and_is_finished_by_the_next(db, s3, moment):
    fill(db)
    db.push(s3.url)
    before = contents(db)
    add_models(db, "n", "o", "p", "q", "r", "s", "t")
    s3.server.requests.clear()
    pushing = subprocess.Popen([*COMMAND, "push", s3.url, "--store", db.path])

    def kill_at_the_moment(method, path):
        if method == "PUT" and moment in path:
            pushing.kill()
            pushing.wait()
        return pushing.poll() is None

    s3.server.admits = kill_at_the_moment
    assert pushing.wait() == -9
    s3.server.admits = lambda *_: True
    assert contents(sensebase.open(s3.url)) == before
    arrived = {f"/{s3.url[5:]}/{name}" for name in s3.files()}
    s3.server.requests.clear()
    db.push(s3.url)
    assert not arrived & set(data_paths(s3.server, "PUT"))
    assert contents(sensebase.open(s3.url)) == contents(db)


def test_a_count_and_a_lookup_fetch_a_small_part(db, s3, tiny_model, monkeypatch):
    # A local model is published as ./NAME.
    monkeypatch.chdir(Path(tiny_model).parent)
    db.ingest(bank_records(), corpus="c", model=tiny_model, name="tiny", layers="1-3")
    add_models(db, "n", "o", "p")
    db.push(s3.url)
    remote = sensebase.open(s3.url)
    for order in ("ALL", "n, model, layer"):
        count = f"SELECT model, layer, count(*) AS n FROM embeddings GROUP BY ALL ORDER BY {order}"
        assert remote.sql(count).fetchall() == db.sql(count).fetchall()
    assert not data_paths(s3.server, "GET")

    text = "A loan from the [bank]."
    assert remote.lookup(text).table == db.lookup(text).table
    vector_files = {path for path in data_paths(s3.server, "GET") if "/embeddings/" in path}
    assert vector_files
    assert all("-tiny-" in path for path in vector_files)

    s3.server.requests.clear()
    query = "SELECT vector FROM embeddings WHERE model = 'o' AND layer = 2 ORDER BY token_id"
    for _ in range(2):
        assert column(sensebase.open(s3.url), query) == column(db, query)
    assert ["-o-layer2-" in path for path in data_paths(s3.server, "GET")] == [True]


def test_a_file_that_was_not_fetched_never_answers(db, s3, monkeypatch):
    fill(db)
    db.push(s3.url)
    monkeypatch.setattr("sensebase.store.sql.session.check_inputs", lambda *_: None)
    for query in ("SELECT max(token_id) FROM embeddings", "FROM tokens WHERE lemma = 'bank'"):
        with pytest.raises(Exception, match=r"(?i)parquet|thrift|TProtocol"):
            sensebase.open(s3.url).sql(query).fetchall()


def test_the_index_and_a_card_go_with_it(db, s3, monkeypatch):
    vectors = add_corpus(db, "a", 3000)
    db.index(progress=False)
    db.push(s3.url)
    monkeypatch.setattr("sensebase.analysis.neighbors.CHEAP_SCAN_VALUES", 0)
    monkeypatch.setattr(searcher, "FEW_ROWS", 0)
    remote = pickle.loads(pickle.dumps(sensebase.open(s3.url)))
    assert "through the index" in remote.neighbors(token_id=5).notes[0]
    np.testing.assert_array_equal(remote.search(vectors[5])[1], db.search(vectors[5])[1])

    files = s3.files()
    _, header, body = files["README.md"].decode().split("---\n", 2)
    (path,) = yaml.safe_load(header)["configs"][0]["data_files"]
    assert len(pq.read_table(io.BytesIO(files[path]))) == 300
    assert "| a | 300 | 300 | 0 |" in body
    s3.client.pipe(f"{s3.url}/README.md", b"My own words.")
    db.push(s3.url)
    assert s3.files()["README.md"] == b"My own words."


def test_no_local_path_is_published(db, s3, tiny_model, tmp_path):
    (text := tmp_path / "a.txt").write_text("She sat on the bank.")
    db.ingest(text, corpus="c", model=tiny_model)
    db.index(progress=False)
    db.push(s3.url)
    for name, data in s3.files().items():
        rows = pq.read_table(io.BytesIO(data)).to_pylist() if name.endswith("parquet") else []
        assert tmp_path.parent.name not in f"{name} {data} {rows}"
    assert one(sensebase.open(s3.url), "SELECT DISTINCT model FROM embeddings") == "bert"
    assert not len(db.push(s3.url))


@pytest.mark.parametrize("typed", ["private/bert", "./private/bert/"])
def test_a_model_named_by_a_relative_path_loses_its_folders(
    db, tiny_model, tmp_path, monkeypatch, typed
):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(tiny_model, "private/bert")
    db.ingest(bank_records(), corpus="c", model=typed)
    db.push((tmp_path / "pushed").as_uri())
    db.extract("extracted")
    for folder in (Path("pushed"), Path("extracted")):
        assert one(sensebase.open(folder), "SELECT DISTINCT model FROM embeddings") == "bert"
        assert not [p for p in folder.rglob("*.*") if b"private" in p.read_bytes()]
    assert not len(db.merge("extracted"))


def test_only_the_latest_labels_are_published_and_a_download_can_change_them(db, tmp_path):
    token = fill(db)[0]
    for label in ("rude", "kind"):
        db.label([{"token_id": token, "label": label}], save="mine")
    db.push(url := (tmp_path / "site").as_uri())
    assert not len(db.push(url))
    assert pq.read_table(tmp_path / "site/data/labels")["label"].to_pylist() == ["kind"]
    downloaded = sensebase.open(tmp_path / "site")
    downloaded.label([{"token_id": token, "label": "theirs"}], save="mine")
    assert column(downloaded, "SELECT label FROM labels") == ["theirs"]
    assert not len(downloaded.verify(progress=False))


def test_an_index_of_dropped_rows_stays_at_home_and_says_so(db, s3):
    add_corpus(db, "kept", 200)
    add_corpus(db, "gone", 100)
    db.index(progress=False)
    db.drop(corpus="gone")
    assert "still holds dropped rows" in db.push(s3.url).notes[1]
    assert not [name for name in s3.files() if name.endswith(".faiss")]
    db.index(rebuild=True, progress=False)
    assert len(db.push(s3.url).notes) == 1
    assert [name for name in s3.files() if name.endswith(".faiss")]


def test_a_remote_store_is_read_only_and_can_be_copied_and_merged(db, s3, tmp_path, cli):
    ids = fill(db)
    db.push(s3.url)
    remote, label = sensebase.open(s3.url), [{"token_id": ids[0], "label": "x"}]
    assert repr(remote) == f"sensebase.open({s3.url!r})"
    for write in (
        lambda: remote.label(label, save="mine"),
        lambda: remote.ingest([{"text": "More."}], corpus="d"),
        lambda: remote.drop(model="m"),
        lambda: sensebase.open(s3.url, create=True),
        remote.index,
        remote.compact,
        remote.verify,
        remote.repair,
    ):
        with pytest.raises(StoreError, match=r"can only be read.*extract"):
            write()

    assert cli("extract", tmp_path / "copy", "--store", s3.url).code == 0
    copy = sensebase.open(tmp_path / "copy")
    assert contents(copy) == contents(db)
    copy.label(label, save="mine")
    with pytest.raises(InputError, match="holds another store"):
        copy.push(s3.url)
    copy.extract(f"{s3.url}/theirs")
    assert cli("merge", f"{s3.url}/theirs").code == 0
    assert contents(db) == contents(copy)


def test_a_damaged_file_is_refused_and_a_replaced_store_is_read_anew(db, s3, tmp_path):
    fill(db)
    db.push(s3.url)
    name, data = next(item for item in s3.files().items() if "/tokens/" in item[0])
    s3.client.pipe(f"{s3.url}/{name}", data[::-1])
    with pytest.raises(StoreError, match="does not match its checksum"):
        sensebase.open(s3.url).sql("FROM tokens")
    s3.client.rm([f"{s3.url}/{name}" for name in s3.files()])
    with pytest.raises(StoreError, match=f"no store at {s3.url}"):
        sensebase.open(s3.url)
    other = sensebase.open(tmp_path / "other", create=True)
    other.ingest([{"text": "Another."}], corpus="d")
    other.push(s3.url)
    assert one(sensebase.open(s3.url), "SELECT text FROM sentences") == "Another."


def test_a_pushed_folder_can_be_read_from_any_web_server(db, tmp_path):
    fill(db)
    db.push((tmp_path / "site").as_uri())
    assert contents(sensebase.open(tmp_path / "site")) == contents(db)
    with serving(flask.Flask("site", "", tmp_path / "site")) as address:
        assert contents(sensebase.open(address)) == contents(db)


@pytest.mark.slow
def test_the_explorers_server_fetches_for_its_sql_process(db):
    """That process forgets its credentials. Only this one can reach a store in its memory."""
    fill(db)
    db.push(url := f"memory://{db.path.parent.name}")
    sandbox = Sandbox(sensebase.open(url), Limits())
    try:
        answer = sandbox.preview("SELECT min(form) FROM embeddings WHERE is_target")
    finally:
        sandbox.close()
    assert answer["rows"] == [("bank",)]


@pytest.mark.slow
def test_the_guide(db, s3, cli, tiny_model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    db.ingest(bank_records(), corpus="c", model=shutil.copytree(tiny_model, "bert"), name="tiny")
    guide = text_of("share-by-url.md").replace("s3://my-bucket", s3.url)
    for (_, *words), _ in shell_steps(guide):
        done = cli(*words)
        assert done.code == 0, done.err
    assert column(db, "SELECT count(*) FROM sentences GROUP BY corpus") == [5, 5]


@pytest.mark.slow
def test_the_hub_gets_the_files_in_one_commit(db, tmp_path):
    ids, files, commits, url = fill(db), {}, [], "hf://datasets/me/words"
    with serving(hub(files, commits)) as endpoint:
        mock = {"HF_ENDPOINT": endpoint, "HF_TOKEN": "dummy", "HF_HOME": str(tmp_path / "hf")}
        environment = os.environ | mock | {"HF_HUB_DISABLE_XET": "1", "HF_HUB_OFFLINE": "0"}
        subprocess.run([*COMMAND, "push", url, "--store", db.path], env=environment, check=True)
        query = ["sql", "SELECT max(token_id) AS n FROM embeddings", "--format", "json"]
        answer = subprocess.check_output([*COMMAND, *query, "--store", url], env=environment)
    assert json.loads(answer) == [{"n": ids.max()}]
    assert (len(commits[0]), commits[-1]) == (3, ["sensebase.json"])
