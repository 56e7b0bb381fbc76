"""A real scheduler and two worker processes, on loopback."""

import os
import signal
import socket
import sys
import urllib.request

import numpy as np
import psutil
import pytest
from distributed import Client, Security

import sensebase
from sensebase import InputError, ModelError
from sensebase.ingest import chunks, embedding
from sensebase.ingest.runners import local_cluster
from sensebase.workers import allotted_cores
from tests.stores import bank_records, files_of, one
from tests.tiny_models import tiny_bert


@pytest.fixture(scope="module")
def client():
    with local_cluster(2) as cluster, Client(cluster, set_as_default=False) as client:
        yield client


@pytest.fixture
def corpus(db, monkeypatch):
    """Enough text for twenty chunks."""
    monkeypatch.setattr(chunks, "_CHUNK_BYTES", 1)
    db.ingest([{"text": f"The bank closed {n} times."} for n in range(20)], corpus="c")
    return db


def assert_same_as_a_local_run(db, model):
    db.embed(model, name="local", pool="cls")
    np.testing.assert_allclose(db.vectors()[1], db.vectors(model="local")[1], atol=2e-3)
    assert one(db, "SELECT count(*) FROM embeddings") == 2 * one(db, "SELECT count(*) FROM tokens")
    assert one(db, "SELECT count(*) FROM sentence_embeddings") == 40
    assert len(db.verify()) == 0


def test_a_local_cluster_leaves_this_process_its_threads(request, monkeypatch):
    monkeypatch.delenv("OPENBLAS_NUM_THREADS", raising=False)
    allotted_cores()  # joblib sets a variable of its own when it is first imported.
    before = dict(os.environ)
    workers = request.getfixturevalue("client").run(os.getenv, "OPENBLAS_NUM_THREADS")
    assert set(workers.values()) == {"1"}
    assert {name for name, _ in os.environ.items() ^ before.items()} <= {"__DASK_PARENT_PID"}


def test_a_local_cluster_listens_on_loopback_only(client):
    processes = [psutil.Process(), *map(psutil.Process, client.run(os.getpid).values())]
    listening = {
        connection.laddr.ip
        for process in processes
        for connection in process.net_connections("tcp")
        if connection.status == psutil.CONN_LISTEN
    }
    assert listening == {"127.0.0.1"}


def test_a_local_cluster_serves_nobody_without_its_key(client):
    address = client.scheduler.address
    assert address.startswith("tls://")
    with pytest.raises(OSError, match=r"Timed out|Connection reset|Stream is closed"):
        Client(address.replace("tls", "tcp"), timeout=1, set_as_default=False)
    with pytest.raises(OSError, match=r"(?i)cert|TLS"):
        Client(address, security=Security.temporary(), timeout=1, set_as_default=False)
    port = client.cluster.scheduler.http_server.port
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with pytest.raises(OSError, match="404"):
        direct.open(f"http://127.0.0.1:{port}/json/identity.json")


def test_workers_keep_the_memory_that_they_free(client):
    assert set(client.run(os.getenv, "MALLOC_TRIM_THRESHOLD_").values()) == {None}


def test_workers_share_only_the_cores_that_slurm_allotted(monkeypatch):
    monkeypatch.setattr("joblib.cpu_count", lambda: 64)
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "6")
    assert allotted_cores() == 6


def test_a_worker_checks_the_fingerprint(client, corpus, tmp_path, monkeypatch):
    checkpoint, estimate = tiny_bert(tmp_path / "checkpoint", seed=1), embedding.Job.estimate

    def overwritten(*arguments):
        tiny_bert(checkpoint, seed=2)
        return estimate(*arguments)

    monkeypatch.setattr(embedding.Job, "estimate", overwritten)
    before = files_of(corpus.path)
    with pytest.raises(ModelError, match="has changed"):
        corpus.embed(checkpoint, scheduler=client)
    assert files_of(corpus.path) == before


def test_a_killed_worker_and_a_repeated_task_change_nothing(
    client, corpus, tiny_model, monkeypatch
):
    commit, commits, victim = embedding.commit_vectors, [], min(client.run(os.getpid).values())

    def eventful(log, model, files):
        commits.append(files)
        if len(commits) == 5:
            os.kill(victim, signal.SIGKILL)
        if len(commits) == 8:
            # As if another worker had computed and delivered one of the outstanding chunks.
            sensebase.open(corpus.path).embed(model.name, where="sentence_id = 19", pool="cls")
        return commit(log, model, files)

    monkeypatch.setattr(embedding, "commit_vectors", eventful)
    corpus.embed(tiny_model, scheduler=client, pool="cls")
    assert not psutil.pid_exists(victim)
    assert_same_as_a_local_run(corpus, tiny_model)


def test_a_users_function_runs_on_the_workers(client, corpus):
    driver = os.getpid()

    def encode(texts, spans):
        on_worker = [os.getpid() != driver and "times" in text for text in texts]
        return [
            np.array([[start, end, where] for start, end in own])
            for own, where in zip(spans, on_worker, strict=True)
        ]

    corpus.embed(encode, name="mine", scheduler=client)
    rows, vectors = corpus.vectors()
    expected = np.array([rows["char_start"], rows["char_end"], np.ones(len(rows))]).T
    np.testing.assert_array_equal(vectors, expected)
    assert len(rows) == one(corpus, "SELECT count(*) FROM tokens")


def test_workers_starts_and_stops_a_cluster(corpus, cli, tiny_model):
    children = set(psutil.Process().children())
    run = cli("embed", "--model", tiny_model, "--workers", 1, "--pool", "cls")
    assert (run.code, run.err) == (0, "")
    assert "Embedded on cpu." in run.out
    assert not [
        p for p in set(psutil.Process().children()) - children if "spawn_main" in str(p.cmdline())
    ]
    assert_same_as_a_local_run(corpus, tiny_model)


def test_an_absent_scheduler_is_reported(db, tiny_model, monkeypatch):
    monkeypatch.setattr("sensebase.workers._CONNECT_SECONDS", 0.2)
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unanswered.getsockname()[1]}"
        with pytest.raises(InputError, match="No Dask scheduler answers"):
            db.ingest(bank_records(), corpus="c", model=tiny_model, scheduler=address)
    assert len(db.info()) == 0


def test_the_missing_extra_names_its_install_command(corpus, tiny_model, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(InputError, match=r"pip install \"\.\[dask\]\""):
        corpus.embed(tiny_model, workers=2)
