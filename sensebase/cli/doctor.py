"""A check of this machine's devices, whose output can be pasted into a bug report."""

import platform
import time
from contextlib import suppress
from functools import partial
from importlib import metadata
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

import sensebase
from sensebase.cli.generated import STORE, running
from sensebase.database import COMMANDS
from sensebase.progress import progress_shown

_LIBRARIES = "torch transformers faiss-cpu faiss-gpu duckdb pyarrow numpy distributed peft"
_QUERIES, _NEIGHBORS = 256, 10

# Whether a check has passed, or None if the device lacks what it checks; and what it found.
Outcome = tuple[bool | None, str]


def doctor(
    model: Annotated[
        str, typer.Option(metavar="NAME", help="The model to try: a Hugging Face name or a folder.")
    ] = "sentence-transformers/all-MiniLM-L6-v2",
) -> None:
    """Check embedding and search on each device against the CPU, and name the libraries."""
    scratch = TemporaryDirectory(prefix="sensebase-doctor-", ignore_cleanup_errors=True)
    with running(COMMANDS["info"], STORE), scratch as store, progress_shown(False):
        devices, failures = _describe_machine(), []
        db = sensebase.open(store, create=True, device="cpu")
        db.ingest(Path(sensebase.__file__).parent / "sample/sentences.tsv", corpus="sample")
        db.embed(model, name="reference", dtype="float32", index=False)
        for device in devices:
            db = sensebase.open(store, device=device)
            checks = {
                f"embed on {device}": partial(_embed, db, device, fast=False),
                f"embed on {device}, fast": partial(_embed, db, f"{device}, fast", fast=True),
                f"exact search on {device}": partial(_search, db, device, exact=True),
                f"indexed search on {device}": partial(_search, db, device, exact=False),
            }
            for name, check in checks.items():
                try:
                    has_passed, detail = check()
                except Exception as error:  # An untried device may fail in any way.
                    has_passed, detail = False, f"{type(error).__name__}: {error}"
                verdict = {True: "ok", False: "FAILED", None: "absent"}[has_passed]
                print(f"{verdict:8}{name}: {detail}", flush=True)
                failures += [name] if has_passed is False else []
        if failures:
            raise sensebase.SensebaseError(f"Checks that failed: {'; '.join(failures)}.")


def _describe_machine() -> list[str]:
    """Prints the libraries and devices, and returns the devices' names."""
    from sensebase.ingest.encoding.devices import available_devices, unusable_gpu

    installed, devices = [], available_devices()
    for name in _LIBRARIES.split():
        with suppress(metadata.PackageNotFoundError):
            installed.append(f"{name} {metadata.version(name)}")
    print(f"sensebase {sensebase.__version__}, Python {platform.python_version()}")
    print(f"{platform.platform()}\n{', '.join(installed)}\n")
    for device, description in devices.items():
        print(f"{device}: {description}")
    print(f"{reason}.\n" if len(devices) == 1 and (reason := unusable_gpu()) else "", flush=True)
    return list(devices)


def _embed(db: sensebase.Database, name: str, *, fast: bool) -> Outcome:
    from sensebase.ingest.encoding.encoder import FastRefusedError
    from sensebase.schema.arrays import unit_rows

    embed = partial(db.embed, "reference", name=name, fast=fast, dtype="float32", index=False)
    try:
        embed(where="sentence_id < 8")  # The first sentences pay for loading the model.
    except FastRefusedError as error:
        return None, str(error)
    started, added = time.perf_counter(), embed()
    speed = sum(added["rows"]) / (time.perf_counter() - started)
    vectors, reference = (unit_rows(db.vectors(model=model)[1]) for model in (name, "reference"))
    cosine = float((vectors * reference).sum(axis=1).mean())
    detail = f"cosine {cosine:.5f}, {speed:,.0f} words/s. {added.notes[-1]}"
    return cosine >= (0.98 if fast else 0.9999), detail


def _search(db: sensebase.Database, device: str, *, exact: bool) -> Outcome:
    from sensebase.schema.arrays import unit_rows
    from sensebase.store.index.faiss import outruns_index

    def is_used() -> bool:
        # Given enough queries, only a GPU that FAISS cannot use fails to outrun the index.
        return device == "cpu" or outruns_index(10**9, device)

    if not is_used():
        return None, "this FAISS cannot use it, so the CPU searches."
    rows, vectors = db.vectors(model="reference")
    queries = vectors[:_QUERIES]
    if not exact:
        db.index(model="reference", rebuild=True)
    for _ in range(2):  # The first call pays for starting FAISS.
        started = time.perf_counter()
        _, ids = db.search(queries, k=_NEIGHBORS, model="reference", exact=exact)
    speed = len(queries) / (time.perf_counter() - started)
    nearest = (-queries @ unit_rows(vectors).T).argsort(axis=1)[:, :_NEIGHBORS]
    truth = rows["token_id"].to_numpy()[nearest]
    recall = float((truth[:, :, None] == ids[:, None, :]).any(axis=2).mean())
    has_passed = recall >= (0.99 if exact else 0.9) and is_used()  # Some neighbours tie.
    return has_passed, f"recall {recall:.3f}, {speed:,.0f} queries/s"
