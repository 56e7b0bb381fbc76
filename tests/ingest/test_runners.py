"""The model works on one chunk while the last is written, and stops when its caller does."""

import threading
import time
from concurrent.futures import CancelledError

import numpy as np
import pytest

from sensebase.ingest import chunks, embedding
from sensebase.ingest.encoding.network import Network
from sensebase.ingest.encoding.transformer import TransformerEncoder
from tests.stores import bank_records, column, files_of, one

PATIENCE = 60


@pytest.fixture
def second_chunk(db, monkeypatch):
    """Holds the second chunk in the model until it is told to stop."""
    db.ingest(bank_records(), corpus="c")
    monkeypatch.setattr(chunks, "_CHUNK_BYTES", 1)
    first = one(db, "SELECT text FROM sentences WHERE sentence_id = 0")
    encode, started = TransformerEncoder.encode, threading.Event()

    def held(self, passages, **options):
        if passages[0].text != first:
            started.set()
            deadline = time.monotonic() + PATIENCE
            with pytest.raises(CancelledError):  # noqa: PT012
                while time.monotonic() < deadline:
                    time.sleep(0.01)
                    options["on_progress"](0)
            started.stopped = True
        return encode(self, passages, **options)

    monkeypatch.setattr(TransformerEncoder, "encode", held)
    return started


def test_a_chunk_commits_while_the_next_runs_and_an_interruption_stops_that(
    db, tiny_model, second_chunk, monkeypatch
):
    commit = embedding.commit_vectors

    def commit_and_interrupt(*arguments):
        assert second_chunk.wait(PATIENCE)
        commit(*arguments)
        raise KeyboardInterrupt

    monkeypatch.setattr(embedding, "commit_vectors", commit_and_interrupt)
    with pytest.raises(KeyboardInterrupt):
        db.embed(tiny_model)
    assert second_chunk.stopped
    assert not [thread for thread in threading.enumerate() if "sensebase" in thread.name]
    assert column(db, "SELECT DISTINCT sentence_id FROM embeddings") == [0]
    assert len([name for name in files_of(db.path) if "embeddings" in str(name)]) == 1


@pytest.mark.slow
def test_a_sentence_repeated_far_away_is_run_once(db, tiny_model, monkeypatch):
    # Loading a model runs it on trial sentences, which must not be counted.
    db.ingest([{"text": "A first one."}], corpus="first", model=tiny_model)
    texts = [f"The bank closed {n} times." for n in range(12)]
    db.ingest([{"text": text} for text in texts * 3], corpus="c")
    monkeypatch.setattr(chunks, "_FIRST_CHUNK_CHARACTERS", 60)
    run, states = [], Network.states
    monkeypatch.setattr(Network, "states", lambda *a: run.extend(r.ids for r in a[1]) or states(*a))
    db.embed(tiny_model, corpus="c")
    assert len(run) == len(set(run)) == 12
    assert len(list(db.path.glob("data/embeddings/c-*"))) > 1
    rows, vectors = db.vectors(corpus="c")
    first, second, third = np.split(vectors[np.argsort(rows["token_id"])], 3)
    np.testing.assert_array_equal([second, third], [first, first])
    assert len(rows) == one(db, "SELECT count(*) FROM tokens WHERE corpus = 'c'")
    assert len(db.embed(tiny_model)) == len(db.verify()) == 0


@pytest.mark.slow
def test_context_crosses_windows_in_documents_that_interleave(db, tiny_model, monkeypatch):
    random = np.random.default_rng(0)
    keys = [(random.choice(["x", "y", None]), str(random.choice(["en", "de"]))) for _ in range(40)]
    records = [{"text": f"s{n}", "document": d, "language": x} for n, (d, x) in enumerate(keys)]
    monkeypatch.setattr(chunks, "_BLOCK_SENTENCES", 5)
    passages, encode = [], TransformerEncoder.encode
    monkeypatch.setattr(
        TransformerEncoder,
        "encode",
        lambda self, p, **o: passages.extend(p) or encode(self, p, **o),
    )
    db.ingest(records, corpus="c", model=tiny_model, context=2)
    assert len(passages) == 40
    for passage in passages:
        number = int(passage.text[1:])
        kin = [n for n, key in enumerate(keys) if key == keys[number] and key[0]]
        assert passage.before == [f"s{n}" for n in kin if n < number][-2:]
        assert passage.after == [f"s{n}" for n in kin if n > number][:2]
