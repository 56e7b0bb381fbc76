"""Computing chunks on a Dask cluster whose workers see the store at the same path."""

import ctypes
import logging
import os
import pickle
import platform
import threading
import uuid
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, suppress
from functools import cache, lru_cache
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from sensebase.errors import InputError, ModelError, SensebaseError, StoreError
from sensebase.ingest.chunks import Chunk
from sensebase.ingest.encoding.encoder import Encoder
from sensebase.ingest.encoding.user_encoder import UserEncoder
from sensebase.ingest.models import BoundModel, Models
from sensebase.ingest.runners import ChunkComputation, ChunkResult
from sensebase.messages import option
from sensebase.progress import Advance
from sensebase.store.log.commits import Log
from sensebase.store.log.entries import Model
from sensebase.workers import allotted_cores, dask_client, import_dask

# One chunk to work on, and one waiting while the last is being committed.
_CHUNKS_PER_WORKER = 2
# Dask sets this so that freed memory goes straight back to the system. A model then pays page
# faults at every layer, and takes 40% longer.
_TRIM_VARIABLE = "MALLOC_TRIM_THRESHOLD_"
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3

# A worker may run several tasks at once, and they share one copy of the model.
_LOADING = threading.Lock()


class _Settings(NamedTuple):
    """How a worker is to load models."""

    device: str | None
    trust_remote_code: bool
    one_gpu_each: bool


class ClusterRunner:
    """Uses `scheduler` (an address or a client), or starts `workers` on this machine.

    Nothing is started until there is work. What was started is stopped by `cleanup`.
    """

    def __init__(
        self, cleanup: ExitStack, models: Models, *, scheduler: object, workers: int | None
    ) -> None:
        self._dask = import_dask()
        self._cleanup, self._scheduler, self._workers = cleanup, scheduler, workers
        self._settings = _Settings(models.device, models.trust_remote_code, workers is not None)
        self._client: Any = None
        self._pickled: Any = None

    def prepare(self, model: BoundModel) -> None:
        if self._client is None:
            if self._workers is not None:
                self._scheduler = self._cleanup.enter_context(local_cluster(self._workers))
            self._client = self._cleanup.enter_context(dask_client(self._scheduler))
        if isinstance(model.origin, UserEncoder) and self._pickled is None:
            # As a task's result it goes to each worker once, and is made again if they all die.
            self._pickled = self._submit(bytes, _pickled(model.origin))
        with self._reporting_losses():
            self._submit(_load, model.record, self._settings, self._pickled).result()

    def run(
        self, root: Path, model: BoundModel, chunks: Iterable[Chunk], dtype: str, advance: Advance
    ) -> Generator[ChunkResult, None, None]:
        waiting, running = iter(chunks), set[Any]()
        common = (root, Log(root).identity(), dtype, model.record, self._settings, self._pickled)
        try:
            while True:
                room = _CHUNKS_PER_WORKER * max(1, len(self._client.nthreads())) - len(running)
                for chunk in islice(waiting, max(0, room)):
                    running.add(self._submit(_compute, chunk, *common))
                if not running:
                    return
                with self._reporting_losses(), self._client.as_current():
                    done, running = self._dask.wait(running, return_when="FIRST_COMPLETED")
                    outcomes = [future.result() for future in done]
                for outcome in outcomes:
                    advance(outcome.steps)
                    yield outcome
        finally:
            with suppress(Exception):  # The cluster may be gone, and that error says more.
                self._client.cancel(list(running))

    def _submit(self, task: Callable[..., object], *arguments: object) -> Any:
        return self._client.submit(task, *arguments, key=f"sensebase-{uuid.uuid4().hex}")

    @contextmanager
    def _reporting_losses(self) -> Iterator[None]:
        try:
            yield
        except self._dask.KilledWorker as error:
            raise ModelError(
                "Several workers died on the same task, most likely for lack of memory. "
                "Give each more, and run the same command again to resume."
            ) from error
        except CancelledError as error:
            raise SensebaseError(
                "The cluster went away. Run the same command again to resume."
            ) from error


def _pickled(encoder: UserEncoder) -> bytes:
    import cloudpickle

    try:
        return bytes(cloudpickle.dumps(encoder.given))
    except Exception as error:
        raise InputError(
            f"The encoder {encoder.label} cannot be sent to workers ({error}). Give it as "
            f"{option('model', 'package.module:object')}, which each of them imports."
        ) from error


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
    before = {name: os.environ.get(name) for name in (*spawn_environment, "PYTHONHASHSEED")}

    def restore_environment() -> None:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value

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
                # Dask would take a model's weights for a leak, and pause the worker.
                memory_limit=0,
                silence_logs=logging.CRITICAL,
                env={"OMP_NUM_THREADS": threads, "MKL_NUM_THREADS": threads},
            )
        restore_environment()
        yield cleanup.enter_context(cluster)


@cache
def _worker_models(settings: _Settings) -> Models:
    """One for each worker process, so that it loads a model once."""
    import distributed
    import torch

    if _TRIM_VARIABLE in os.environ and platform.libc_ver()[0] == "glibc":
        # Someone else started this worker. These are the limits that glibc would reach unhindered.
        ctypes.CDLL(None).mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        ctypes.CDLL(None).mallopt(_M_TRIM_THRESHOLD, 64 << 20)
    device = settings.device
    if device is None and settings.one_gpu_each and torch.cuda.is_available():
        device = f"cuda:{int(distributed.get_worker().name) % torch.cuda.device_count()}"
    return Models(device=device, trust_remote_code=settings.trust_remote_code)


def _worker_encoder(model: Model, settings: _Settings, pickled: bytes | None) -> Encoder:
    """`pickled` is the user's encoder, if the model is one."""
    with _LOADING:
        models = _worker_models(settings)
        models.offered = [_unpickled(pickled)] if pickled else []
        return models.stored_encoder(model, to_store=True)


@lru_cache(maxsize=1)
def _unpickled(pickled: bytes) -> object:
    try:
        return pickle.loads(pickled)
    except Exception as error:
        raise ModelError(
            f"A worker cannot load the encoder ({error}). Install its module where the workers run."
        ) from error


def _load(model: Model, settings: _Settings, pickled: bytes | None) -> None:
    """Returns nothing, since a result would travel to the driver."""
    _worker_encoder(model, settings, pickled)


def _compute(
    chunk: Chunk,
    root: Path,
    identity: str | None,
    dtype: str,
    model: Model,
    settings: _Settings,
    pickled: bytes | None,
) -> ChunkResult:
    if Log(root).identity() != identity:
        raise StoreError(
            f"A worker does not see this store at {root}. It must be on a filesystem that all "
            "workers share, under the same path."
        )
    encoder = _worker_encoder(model, settings, pickled)
    return ChunkComputation(encoder, chunk).run_model().write(root, dtype=dtype)
