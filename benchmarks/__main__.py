"""Measure ingest, search and scale beside their peers: python -m benchmarks [PART...]

It downloads SemCor and the WSD test sets and embeds their targets, unless --store has them.
Run nothing else meanwhile. Memory is read from /proc, so it needs Linux.
"""

import argparse
import tempfile
from pathlib import Path

import pyarrow as pa

import sensebase
from benchmarks import commands, ingest, large, questions, scale, search, study
from benchmarks.targets import MODEL

PARTS, MORE = (
    ("ingest", "search", "scale", "questions"),
    ("study", "large", "commands", "similarity"),
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("parts", nargs="*", metavar="PART", help=f"by default {PARTS}; also {MORE}")
    add("--store", default="benchmark-store", help="where SemCor's vectors are, or will be kept")
    add("--model", default=MODEL, help="its name in that store, whose default it must be")
    add("--semcor", type=Path, help="its files, in place of a download")
    add("--test", type=Path, help="the files of ALL, in place of a download")
    add("--ntrex", type=Path, help="its files, in place of a download")
    add("--tokens", type=float, metavar="MILLIONS", help="the size of questions, study and large")
    add("--folder", type=Path, help="to work in and keep. `study` reuses the text that is there")
    add("--lance", nargs="+", choices=search.LANCE_KINDS, default=list(search.LANCE_KINDS))
    options = parser.parse_args()
    if unknown := set(options.parts) - {*PARTS, *MORE}:
        parser.error(f"There is no part {unknown.pop()!r}.")

    for part in options.parts or PARTS:
        if part == "ingest":
            rows = ingest.run(options.ntrex or sensebase.download("ntrex"))
        elif part == "commands":
            rows = commands.run(options.store)
        elif options.folder:
            options.folder.mkdir(exist_ok=True)
            rows = in_folder(part, options, options.folder)
        else:
            with tempfile.TemporaryDirectory(dir=Path(options.store).parent) as folder:
                rows = in_folder(part, options, Path(folder))
        print(f"\n{part}\n{sensebase.Result(pa.Table.from_pylist(rows))!r}", flush=True)


def in_folder(part: str, options: argparse.Namespace, folder: Path) -> list[dict]:
    if part == "similarity":
        return commands.similarity(folder)
    db = sensebase.open(options.store, create=True)
    size = {"tokens": int(options.tokens * 1e6)} if options.tokens else {}
    if "semcor" not in db.info()["corpus"]:
        db.ingest(options.semcor or "semcor", corpus="semcor")
    if part == "study":
        return study.run(db, folder, model=options.model, **size)
    db.embed(options.model, corpus="semcor", tokens="targets", layers=-1, index=False)
    if part in ("questions", "large"):
        return {"questions": questions, "large": large}[part].run(db, folder, **size)
    if "all" not in db.info()["corpus"]:
        db.ingest(options.test or "wsd-eval", corpus="all")
    db.embed(options.model, corpus="all", layers=-1, index=False)
    return search.run(db, folder, options.lance) if part == "search" else scale.run(db, folder)


if __name__ == "__main__":
    try:
        main()
    except sensebase.SensebaseError as error:
        raise SystemExit(f"Error: {error}") from None
