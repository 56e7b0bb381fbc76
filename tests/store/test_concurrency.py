import multiprocessing
import tempfile
from pathlib import Path

import numpy as np
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

import sensebase
from tests.stores import column, cosines, one, token_ids, vectors_for

WRITERS, ROUNDS, WORDS = 4, 4, 3


def _write(path, number, barrier):
    """Text that all writers have and text of its own, then vectors for all the text it sees."""
    barrier.wait()
    db = sensebase.open(path, create=True)
    for turn in range(ROUNDS):
        for text in (f"shared text {turn}", f"writer {number} {turn}"):
            db.ingest([{"text": text, "language": "zu"}], corpus="c")
        if turn == number:
            db.compact()
        _embed_everything(db, number)
    barrier.wait()
    _embed_everything(db, number)


def _embed_everything(db, number):
    ids = token_ids(db)
    db.add_vectors(ids, vectors_for(ids), model=f"m{number % 2}", layer=0)


def test_racing_writers_lose_and_double_nothing_while_a_reader_sees_whole_commits(tmp_path):
    context, path = multiprocessing.get_context("spawn"), tmp_path / "store"
    barrier = context.Barrier(WRITERS + 1, timeout=300)
    writers = [context.Process(target=_write, args=(path, n, barrier)) for n in range(WRITERS)]
    for writer in writers:
        writer.start()
    barrier.wait()
    db, seen = sensebase.open(path, create=True), 0
    while barrier.n_waiting < WRITERS and all(writer.is_alive() for writer in writers):
        sentences, tokens, strays = db.sql("""
            SELECT (SELECT count(*) FROM sentences), (SELECT count(*) FROM tokens),
                   (SELECT count(*) FROM embeddings ANTI JOIN tokens USING (token_id))
        """).fetchall()[0]
        assert (tokens, strays) == (sentences * WORDS, 0)
        assert sentences >= seen
        seen = sentences
    barrier.wait(timeout=10)
    for writer in writers:
        writer.join()
    assert [writer.exitcode for writer in writers] == [0] * WRITERS

    texts = column(db, "SELECT text FROM sentences")
    assert len(texts) == len(set(texts)) == ROUNDS * (WRITERS + 1)
    ids = token_ids(db)
    assert one(db, "SELECT count(*) FROM embeddings") == 2 * len(set(ids)) == 2 * len(ids)
    for model in ("m0", "m1"):
        np.testing.assert_array_equal(db.vectors(model=model)[1], vectors_for(ids))
    assert len(db.verify()) == 0


CORPORA, LAYERS = st.sampled_from("ab"), st.integers(1, 3)


class StoreAgainstDictionaries(RuleBasedStateMachine):
    """`texts` maps (corpus, file) to a sentence, and `embedded` holds (corpus, file, layer)."""

    def __init__(self, model, reference):
        super().__init__()
        self.folder = tempfile.TemporaryDirectory()
        self.db = sensebase.open(Path(self.folder.name) / "store", create=True)
        self.model, self.reference = model, reference
        self.texts, self.embedded = {}, set()

    def teardown(self):
        assert len(self.db.verify()) == 0
        self.folder.cleanup()

    @rule(corpus=CORPORA, file=st.sampled_from("xyz"), word=st.sampled_from(["bank", "river"]))
    def ingest(self, corpus, file, word):
        path, text = Path(self.folder.name) / f"{file}.txt", f"{corpus} {word} {file}"
        path.write_text(text)
        self.db.ingest(path, corpus=corpus, language="zu", replace=True)
        if self.texts.get((corpus, file)) != text:
            self.embedded = {row for row in self.embedded if row[:2] != (corpus, file)}
        self.texts[corpus, file] = text

    @precondition(lambda self: self.texts)
    @rule(layers=st.sets(LAYERS, min_size=1), data=st.data())
    def embed(self, layers, data):
        corpus = data.draw(st.sampled_from([None, *sorted({key[0] for key in self.texts})]))
        self.db.embed(self.model, name="m", layers=layers, corpus=corpus, dtype="float32")
        chosen = [key for key in self.texts if corpus in (None, key[0])]
        self.embedded |= {(*key, layer) for key in chosen for layer in layers}

    @precondition(lambda self: self.embedded)
    @rule(data=st.data(), whole_corpus=st.booleans())
    def drop(self, data, whole_corpus):
        corpus, _, layer = data.draw(st.sampled_from(sorted(self.embedded)))
        if whole_corpus:
            self.db.drop(corpus=corpus)
            self.texts = {key: text for key, text in self.texts.items() if key[0] != corpus}
            self.embedded = {row for row in self.embedded if row[0] != corpus}
        else:
            self.db.drop(model="m", layers=layer)
            self.embedded = {row for row in self.embedded if row[2] != layer}

    @rule(grace=st.sampled_from([0, 1]))
    def compact(self, grace):
        self.db.compact(grace=grace)

    @precondition(lambda self: self.embedded)
    @rule(data=st.data(), seed=st.integers(0, 9))
    def search(self, data, seed):
        layer = data.draw(st.sampled_from(sorted({row[2] for row in self.embedded})))
        texts = [self.texts[row[:2]] for row in self.embedded if row[2] == layer]
        query = vectors_for([seed], width=32)
        scores = cosines(query, np.concatenate([self.reference(text, layer) for text in texts]))
        found, _ = self.db.search(query, k=5, model="m", layer=layer)
        np.testing.assert_allclose(found, -np.sort(-scores)[:, :5], atol=1e-4)

    @invariant()
    def holds_the_same_rows(self):
        rows = self.db.sql("""
            SELECT text, layer, count(*) FROM occurrences
            LEFT JOIN (SELECT token_id, layer FROM embeddings) USING (token_id) GROUP BY ALL
        """).fetchall()
        assert set(rows) == {
            (text, layer, WORDS)
            for key, text in self.texts.items()
            for layer in [row[2] for row in self.embedded if row[:2] == key] or [None]
        }


def test_any_sequence_of_operations_matches_a_model_in_memory(tiny_model):
    from hypothesis.stateful import run_state_machine_as_test

    from tests.plain_forward import PlainForward

    reference = PlainForward(tiny_model).words
    run_state_machine_as_test(
        lambda: StoreAgainstDictionaries(tiny_model, reference),
        settings=settings(derandomize=True, max_examples=8, stateful_step_count=20, deadline=None),
    )
