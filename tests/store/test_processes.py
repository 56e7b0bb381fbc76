"""A handle in other processes. A script does the forking, so that a hang can be timed out."""

import os
import pickle
import subprocess
import sys

import pytest

import sensebase
from tests.stores import bank_records, fill, token_ids

SCRIPT = """
import gc, multiprocessing, sys
import numpy as np
import torch
import sensebase

db = sensebase.open(sys.argv[1], device="cpu")

def work(handle=None):
    handle = handle or db
    vectors = handle.vectors()[1]
    return (
        float((torch.ones(600, 600) @ torch.ones(600, 600)).exp().isinf().sum()),
        handle.search(np.tile(vectors, (40, 1)), k=2)[1][:9].tolist(),
        handle.sql("SELECT count(*) FROM occurrences, range(20000)").fetchall(),
        handle.wsd(train="c", test="c")["f1"],
        handle.lookup("The [bank] of the river. " + "It was long. " * 9)["sense"],
    )

def write(number):
    db.ingest([{"text": f"Child {number}."}], corpus="d")
    gc.collect()
    return work()

expected = work()
with multiprocessing.get_context("fork").Pool(2) as pool:
    assert pool.map(work, [None, db]) == [expected] * 2
    assert [found[3:] for found in pool.map(write, [1, 2])] == [expected[3:]] * 2
"""


@pytest.mark.slow
@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_handle_that_has_been_used_works_after_a_fork(db, tiny_model):
    db.ingest(bank_records(), corpus="c", model=tiny_model, progress=False)
    environment = os.environ | {"OMP_NUM_THREADS": "2"}
    subprocess.run(
        [sys.executable, "-c", SCRIPT, db.path], env=environment, check=True, timeout=240
    )


def test_a_used_handle_can_be_pickled(db):
    ids, handle = fill(db), sensebase.open(db.path, device="cpu")
    handle.vectors()
    twin = pickle.loads(pickle.dumps(handle))
    assert (twin.path, twin._store.device) == (db.path, "cpu")
    assert (token_ids(twin) == ids).all()
    assert pickle.loads(pickle.dumps(twin.info())).table == db.info().table


@pytest.mark.slow
def test_joblib_takes_a_handle_and_brings_back_results_and_errors(db):
    from joblib import Parallel, delayed

    fill(db)
    found = Parallel(2)(delayed(db.neighbors)(token_id=token) for token in (1, 2))
    assert [result.table for result in found] == [db.neighbors(token_id=n).table for n in (1, 2)]
    with pytest.raises(sensebase.QueryError, match="no model named 'x'"):
        Parallel(2)([delayed(db.vectors)(model="x")])
