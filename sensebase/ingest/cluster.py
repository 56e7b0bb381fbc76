"""Computing chunks on a Dask cluster whose workers see the store at the same path."""

import ctypes
import logging
import os
import pickle
import platform
import threading
from collections.abc import Generator, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, NamedTuple

from sensebase.errors import StoreError
from sensebase.ingest.chunks import Chunk
from sensebase.ingest.encoding.encoder import Encoder
from sensebase.ingest.encoding.quiet import failing_as
from sensebase.ingest.encoding.user_encoder import UserEncoder
from sensebase.ingest.models import BoundModel, Models
from sensebase.ingest.runners import ChunkResult, Runner, compute
from sensebase.messages import option
from sensebase.progress import Advance
from sensebase.store.log.commits import Log
from sensebase.store.log.entries import Model
from sensebase.workers import Workers, allotted_cores, dask_client, import_dask

# Dask sets this so that freed memory goes straight back to the system. A model then pays page
# faults at every layer, and takes 40% longer.
_TRIM_VARIABLE = "MALLOC_TRIM_THRESHOLD_"
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3

# A worker may run several tasks at once, and they share one copy of the model.
_LOADING = threading.Lock()


@contextmanager
def cluster_runner(
    workers: Workers, models: Models, model: BoundModel, root: Path, dtype: str
) -> Iterator[Runner]:
    """Uses the scheduler of `workers`, or starts so many here. First one must load the model."""
    with ExitStack() as cleanup:
        scheduler = workers.scheduler or cleanup.enter_context(local_cluster(workers.count or 1))
        client, pickled = cleanup.enter_context(dask_client(scheduler)), None
        if isinstance(model.origin, UserEncoder):
            import cloudpickle

            remedy = f"Give it as {option('model', 'package.module:object')}, which each imports."
            with failing_as(f"The encoder {model.origin.label} cannot be sent to workers", remedy):
                # As a task's result it goes to each worker once, and is made again if they all die.
                pickled = client.submit(bytes, cloudpickle.dumps(model.origin.given))
        task = _Task(model.record, models.device, models.trust_remote_code, bool(workers.count))
        list(Workers(client).map(task.load, [pickled]))

        def run(chunks: Iterable[Chunk], advance: Advance) -> Generator[ChunkResult, None, None]:
            work = partial(task.compute, root, Log(root).identity(), dtype)
            with closing(Workers(client).map(work, ((c, pickled) for c in chunks))) as results:
                for result in results:
                    advance(result.characters)
                    yield result

        yield run


class _Task(NamedTuple):
    """What a worker does. `pickled` is the user's encoder, if the model is one."""

    model: Model
    device: str | None
    trust_remote_code: bool
    one_gpu_each: bool

    def load(self, pickled: bytes | None) -> None:
        self._encoder(pickled)  # It is not returned, since a result travels to the driver.

    def compute(
        self, root: Path, identity: str | None, dtype: str, item: tuple[Chunk, bytes | None]
    ) -> ChunkResult:
        if Log(root).identity() != identity:
            raise StoreError(
                f"A worker does not see this store at {root}. It must be on a filesystem that all "
                "workers share, under the same path."
            )
        chunk, pickled = item
        return compute(self._encoder(pickled), root, dtype, chunk)

    def _encoder(self, pickled: bytes | None) -> Encoder:
        with _LOADING:
            models = _worker_models(self.device, self.trust_remote_code, self.one_gpu_each, pickled)
            return models.encoder(self.model)


@lru_cache(maxsize=2)
def _worker_models(
    device: str | None, trust_remote_code: bool, one_gpu_each: bool, pickled: bytes | None
) -> Models:
    """Kept by the worker's process, so that it loads a model once."""
    import torch

    if _TRIM_VARIABLE in os.environ and platform.libc_ver()[0] == "glibc":
        # Someone else started this worker. These are the limits that glibc would reach unhindered.
        ctypes.CDLL(None).mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        ctypes.CDLL(None).mallopt(_M_TRIM_THRESHOLD, 64 << 20)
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
                memory_limit=0,  # Dask would take a model's weights for a leak, and pause.
                silence_logs=logging.CRITICAL,
                env={"OMP_NUM_THREADS": threads, "MKL_NUM_THREADS": threads},
            )
        restore_environment()
        yield cleanup.enter_context(cluster)
