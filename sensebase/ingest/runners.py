"""Computes chunks and writes their files, here or on a Dask cluster. The caller commits them."""

import ctypes
import logging
import os
import pickle
import platform
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from functools import lru_cache, partial
from itertools import islice
from pathlib import Path
from threading import Event, Lock
from typing import Any, NamedTuple

import pyarrow as pa

from sensebase.errors import StoreError
from sensebase.ingest.chunks import Chunk
from sensebase.ingest.encoding.encoder import Encoder, OnProgress, unwatched
from sensebase.ingest.encoding.quiet import failing_as
from sensebase.ingest.encoding.user_encoder import UserEncoder
from sensebase.ingest.models import BoundModel, Models
from sensebase.messages import option
from sensebase.progress import Advance
from sensebase.schema.tables import SKIPPED
from sensebase.store.files.parquet import write_file
from sensebase.store.log.commits import Log
from sensebase.store.log.entries import DataFile, Model, Partition
from sensebase.store.writes import write_vectors
from sensebase.workers import Workers, allotted_cores, dask_client, import_dask

# Dask sets this so that freed memory goes straight back to the system. A model then pays page
# faults at every layer, and takes 40% longer.
_TRIM_VARIABLE = "MALLOC_TRIM_THRESHOLD_"
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3

# A worker may run several tasks at once, and they share one copy of the model.
_LOADING = Lock()


class ChunkResult(NamedTuple):
    """A computed chunk: its files, yet to be committed, and what it took."""

    files: list[DataFile]
    subwords: int
    unknown_subwords: int
    characters: int
    seconds: float
    hardware: str


# Draws chunks only as they are needed, and counts their characters as progress. Closing the
# generator stops the work in hand.
Runner = Callable[[Iterable[Chunk], Advance], Generator[ChunkResult, None, None]]


def start_runner(
    cleanup: ExitStack, workers: Workers, models: Models, model: BoundModel, root: Path, dtype: str
) -> Runner:
    """The model is loaded at once, so that a failure comes before anything is written."""
    if workers == Workers():
        return partial(_run_locally, models.encoder(model), root, dtype)
    scheduler = cleanup.enter_context(local_cluster(workers.count)) if workers.count else None
    client, pickled = cleanup.enter_context(dask_client(scheduler or workers.scheduler)), None
    if isinstance(model.origin, UserEncoder):
        import cloudpickle

        remedy = f"Give it as {option('model', 'package.module:object')}, which each imports."
        with failing_as(f"The encoder {model.origin.label} cannot be sent to workers", remedy):
            # As a task's result it goes to each worker once, and is made again if they all die.
            pickled = client.submit(bytes, cloudpickle.dumps(model.origin.given))
    setup = _Setup(models.device, models.trust_remote_code, bool(workers.count))
    list(Workers(client).map(partial(_load_on_worker, setup, model.record), [pickled]))

    def run(chunks: Iterable[Chunk], advance: Advance) -> Generator[ChunkResult, None, None]:
        work = partial(_compute_on_worker, setup, model.record, root, Log(root).identity(), dtype)
        with closing(Workers(client).map(work, ((chunk, pickled) for chunk in chunks))) as results:
            for result in results:
                advance(result.characters)
                yield result

    return run


def _run_locally(
    encoder: Encoder, root: Path, dtype: str, chunks: Iterable[Chunk], advance: Advance
) -> Generator[ChunkResult, None, None]:
    """Two chunks at a time, so that the model runs one while the other is tokenized or written."""
    threads, stop = ThreadPoolExecutor(2, "sensebase-chunk"), Event()
    running: deque[Future[ChunkResult]] = deque()
    waiting, last_end = iter(chunks), time.monotonic()

    def report(characters: int, share: float) -> None:
        if stop.is_set():
            raise CancelledError
        if share:
            advance(int(share * characters))

    try:
        while True:
            for chunk in islice(waiting, 2 - len(running)):
                on_progress = partial(report, chunk.characters().sum())
                running.append(threads.submit(_compute, encoder, root, dtype, chunk, on_progress))
            if not running:
                return
            result = running.popleft().result()
            # The time that it spent waiting for the model belongs to the chunk before it.
            seconds, last_end = time.monotonic() - last_end, time.monotonic()
            yield result._replace(seconds=seconds)
    finally:
        stop.set()
        threads.shutdown(cancel_futures=True)


def _compute(
    encoder: Encoder, root: Path, dtype: str, chunk: Chunk, on_progress: OnProgress = unwatched
) -> ChunkResult:
    started, files = time.monotonic(), []
    encoded = chunk.encode(encoder, on_progress)
    for space, missing in chunk.missing.items():
        if space.pooling:
            rows, vectors = chunk.sentences, encoded.sentences[space.layer, space.pooling]
        else:
            rows, vectors = chunk.tokens, encoded.words[space.layer]
            missing = missing & encoded.found
        if not missing.all():
            rows, vectors = rows.filter(missing), vectors[missing]
        if len(rows):
            files.append(write_vectors(root, space, rows, vectors, dtype=dtype))
    if len(ids := chunk.tokens["token_id"].filter(~encoded.found)):
        skipped = pa.table([ids, [space.model] * len(ids)], schema=SKIPPED)
        files.append(write_file(root, Partition("skipped", chunk.corpus, space.model), skipped))
    counts = encoded.subwords, encoded.unknown_subwords, int(chunk.characters().sum())
    return ChunkResult(files, *counts, time.monotonic() - started, encoder.hardware)


class _Setup(NamedTuple):
    """How a worker is to load models."""

    device: str | None
    trust_remote_code: bool
    one_gpu_each: bool


def _load_on_worker(setup: _Setup, model: Model, pickled: bytes | None) -> None:
    """`pickled` is the user's encoder, if the model is one. Nothing travels back to the driver."""
    with _LOADING:
        _worker_models(setup, pickled).encoder(model)


def _compute_on_worker(
    setup: _Setup, model: Model, root: Path, identity: str | None, dtype: str, item: Any
) -> ChunkResult:
    chunk, pickled = item
    if Log(root).identity() != identity:
        raise StoreError(f"Every worker must see this store at {root}, on a shared filesystem.")
    with _LOADING:
        encoder = _worker_models(setup, pickled).encoder(model)
    return _compute(encoder, root, dtype, chunk)


@lru_cache(maxsize=2)
def _worker_models(setup: _Setup, pickled: bytes | None) -> Models:
    """Kept by the worker's process, so that it loads a model once."""
    import torch

    if _TRIM_VARIABLE in os.environ and platform.libc_ver()[0] == "glibc":
        # Someone else started this worker. These are the limits that glibc would reach unhindered.
        ctypes.CDLL(None).mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        ctypes.CDLL(None).mallopt(_M_TRIM_THRESHOLD, 64 << 20)
    device, trust_remote_code, one_gpu_each = setup
    if device is None and one_gpu_each and torch.cuda.is_available():
        device = f"cuda:{int(import_dask().get_worker().name) % torch.cuda.device_count()}"
    with failing_as("A worker cannot load the encoder", "Install its module where workers run."):
        encoders = [pickle.loads(pickled)] if pickled else []
    return Models(device=device, trust_remote_code=trust_remote_code, encoders=encoders)


@contextmanager
def local_cluster(workers: int) -> Iterator[Any]:
    """Worker processes on loopback, which obey only a client that has this cluster's key.

    Everyone on a shared server can reach 127.0.0.1, and a scheduler runs any code that it is sent.
    """
    distributed = import_dask()
    from dask import config

    spawn_environment = config.get("distributed.nanny.pre-spawn-environ")
    settings = {
        "distributed.nanny.pre-spawn-environ": spawn_environment | {_TRIM_VARIABLE: None},
        # Dask's status pages ask for no key.
        "distributed.scheduler.http.routes": [],
        "distributed.worker.http.routes": [],
    }
    # Dask passes variables to a worker by setting them in this process, each time that it starts
    # one. Left so, they would hold FAISS to one thread while it builds the index.
    touched = [*spawn_environment, "PYTHONHASHSEED"]
    before = {name: os.environ[name] for name in touched if name in os.environ}

    def restore_environment() -> None:
        for name in touched:
            os.environ.pop(name, None)
        os.environ.update(before)

    threads = str(max(1, allotted_cores() // workers))
    with ExitStack() as cleanup:
        cleanup.callback(restore_environment)
        with config.set(settings):
            cluster = distributed.LocalCluster(
                n_workers=workers,
                threads_per_worker=1,
                processes=True,
                security=True,
                # Without these, Dask looks for a public address and binds every interface.
                host="127.0.0.1",
                dashboard_address=None,
                scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
                worker_dashboard_address="127.0.0.1:0",
                memory_limit=0,  # Dask would take a model's weights for a leak, and pause.
                silence_logs=logging.CRITICAL,
                env={"OMP_NUM_THREADS": threads, "MKL_NUM_THREADS": threads},
            )
        restore_environment()
        yield cleanup.enter_context(cluster)
