"""As on a Mac, where PyTorch and FAISS must never share a process."""

import os
import subprocess
import sys

import numpy as np
import pytest

import sensebase
from sensebase import StoreError
from sensebase.store.index.faiss import FaissProcess, search_process
from tests.store.index.clustered import add_corpus, index_files

# It has no main guard, as users' scripts have none.
SCRIPT = """
import contextlib, pathlib, sys
import numpy as np, psutil, torch
import sensebase
from sensebase.cli.main import main

with contextlib.suppress(SystemExit):
    main(["demo", "--store", sys.argv[1]])
db = sensebase.open(sys.argv[1])
assert len(db.sql("FROM models")) == 2
assert db.index(progress=False)["recall"][0] > 90
rows, vectors = db.vectors("is_target")
indexed, exact = (db.search(vectors, model="distilbert", exact=e)[0] for e in (False, True))
assert np.isclose(indexed, exact, atol=1e-5).mean() > 0.95

def libraries(process):
    return " ".join(mapped.path for mapped in process.memory_maps())

here = psutil.Process()
(child,) = (child for child in here.children() if "index.faiss" in " ".join(child.cmdline()))
assert "libtorch" in libraries(here) and "swigfaiss" not in libraries(here)
assert "libtorch" not in libraries(child) and "swigfaiss" in libraries(child)
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="asks Linux what is loaded")
def test_the_demo_and_an_indexed_search_keep_the_two_apart(tmp_path):
    (script := tmp_path / "script.py").write_text(SCRIPT)
    environment = os.environ | {"SENSEBASE_FAISS_PROCESS": "1"}
    subprocess.run([sys.executable, script, tmp_path / "store"], env=environment, check=True)


def test_the_answers_are_the_same_apart(db, queries, monkeypatch):
    add_corpus(db, "a", 1500)
    monkeypatch.setenv("SENSEBASE_FAISS_PROCESS", "1")
    assert db.index(progress=False)["rows"] == [1500]
    conditions = (None, "token_id % 3 > 0")
    apart = [db.search(queries, k=3, where=where)[1] for where in conditions]
    assert db.neighbors(token_id=5, k=3).notes
    # A child that has gone is replaced.
    search_process(os.getpid()).close()
    np.testing.assert_array_equal(db.search(queries, k=3)[1], apart[0])
    monkeypatch.delenv("SENSEBASE_FAISS_PROCESS")
    together = [sensebase.open(db.path).search(queries, k=3, where=w)[1] for w in conditions]
    np.testing.assert_array_equal(apart, together)
    assert len(index_files(db, ".faiss")) == 1


def test_an_error_or_a_death_in_the_child_is_raised_here():
    process = FaissProcess()
    with pytest.raises(TypeError, match="has no len"):
        process.run(len)
    with pytest.raises(StoreError, match="has ended"):
        process.run(sys.exit)
    assert process.run(callable)
    process.close()
