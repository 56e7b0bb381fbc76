"""Damage a store in many ways, and count the wrong answers. Run it from the checkout's root.

    python -m benchmarks.damage flips [--count 1000]
    python -m benchmarks.damage cuts
    python -m benchmarks.damage kills STORE [--count 1000]
    python -m benchmarks.damage growth [--count 1000]

`flips` changes one random bit of a small store that has every kind of file, and asks the questions
that depend on that file. `cuts` asks twelve of a copy that stops at the start, middle and end of
each file, in three orders. `kills` extracts one layer of STORE, which is only read, and kills each
kind of write to that extract at a random filesystem step (it needs `fork`). `growth` times
one-sentence ingests and `verify`.
"""

import argparse
import logging
import os
import random
import shutil
import signal
import statistics
import tempfile
import time
import traceback
from collections import Counter, defaultdict
from collections.abc import Callable
from pathlib import Path

import sensebase
from sensebase.store.files.checks import check_files
from sensebase.store.labels import undo_step, undoable_steps
from sensebase.store.log.commits import Log
from sensebase.store.log.state import State
from sensebase.store.log.survey import LogSurvey
from tests.store.damage import QUESTIONS, answers, build, flip, wrong
from tests.store.faults import WITH_RENAMES, at_step, watching
from tests.stores import vectors_for


def outcome(found: list[object], expected: list[object]) -> str:
    return "WRONG" if wrong(found, expected) else "right" if found == expected else "refused"


def questions_about(kind: str, whole: State) -> list[Callable[[sensebase.Database], object]]:
    """Those whose answers depend on a kind of file."""
    occurrences, vectors, count, labels, senses, means, _, *without_sql = QUESTIONS
    searches = without_sql[-2:]
    by_folder = {
        "data/sentences": [occurrences],
        "data/tokens": [occurrences],
        "data/embeddings": [vectors, count, *searches],
        "data/labels": [labels],
        "data/senses": [senses],
        "derived/index-1": searches,
        "derived": [means],
    }
    # Over the same data files, a log that reads as the same gives the same answer to anything.
    same_log = [lambda db: Log(db.path).read().is_same(whole), *without_sql[:2]]
    return by_folder.get(kind.rpartition("/")[0], same_log)


def flips(folder: Path, options: argparse.Namespace) -> None:
    db, chance, kinds = build(folder), random.Random(options.seed), defaultdict(list)
    for path in sorted(path for path in db.path.rglob("*") if path.is_file()):
        *folders, name = path.relative_to(db.path).parts
        ending = "checkpoint" if "checkpoint" in name else path.suffix if folders else name
        kinds["/".join([*folders[:2], ending])].append(path)
    total = Counter[str]()
    for place, (kind, paths) in enumerate(kinds.items()):
        questions, counts = questions_about(kind, Log(db.path).read()), Counter[str]()
        expected = answers(db.path, questions)
        for _ in range(place, options.count, len(kinds)):
            sound = (path := chance.choice(paths)).read_bytes()
            flip(path, chance.randrange(8 * len(sound)))
            counts[outcome(answers(db.path, questions), expected)] += 1
            path.write_bytes(sound)
        print(f"{kind:28}{dict(counts)}", flush=True)
        total += counts
    print(f"{total.total()} flips: {dict(total)}")


def cuts(folder: Path, options: argparse.Namespace) -> None:
    db, counts = build(folder), Counter[str]()
    expected, files = answers(db.path), sorted(p for p in db.path.rglob("*") if p.is_file())
    shuffled = random.Random(options.seed).sample(files, len(files))
    for number, order in enumerate((files, files[::-1], shuffled)):
        copy = folder / str(number)
        for path in order:
            target, data = copy / path.relative_to(db.path), path.read_bytes()
            target.parent.mkdir(parents=True, exist_ok=True)
            for length in (0, len(data) // 2, len(data)):
                target.write_bytes(data[:length])
                counts[outcome(answers(copy), expected)] += 1
    print(f"{counts.total()} cut-off copies of {len(files)} files: {dict(counts)}")


def kills(folder: Path, options: argparse.Namespace) -> None:
    source, chance = sensebase.open(options.store), random.Random(options.seed)
    model, layer = source.default()[0].values()
    source.extract(folder / "store", model=model, layers=layer)
    source.extract(folder / "donor", model=model, layers=layer, where="token_id < 4000")
    db, donor = sensebase.open(folder / "store"), sensebase.open(folder / "donor")
    corpus = donor.info()[0]["corpus"]
    words = [token for (token,) in donor.sql("SELECT token_id FROM tokens LIMIT 2000").fetchall()]
    donor.label([{"token_id": token, "label": "theirs"} for token in words[::2]], save="mine")
    donor.annotate(meta={"checked": "yes"})
    text, inventory = folder / "more.txt", folder / "senses.csv"
    inventory.write_text("sense,lemma,gloss\nbank1,bank,the side of a river\n")

    def ingest(lines: str) -> None:
        text.write_text(lines)
        db.ingest(text, corpus="new", language="en", replace=True, progress=False)

    def label() -> None:
        new = db.sql("SELECT token_id FROM occurrences WHERE source = 'more.txt'").fetchall()
        tokens = [*words[1::2], *(token for (token,) in new)]
        db.label([{"token_id": token, "label": "ours"} for token in tokens], save="mine")

    def take_back_labels() -> None:
        """As the explorer's Undo does."""
        log = Log(db.path)
        step = next(undoable_steps(log, "mine"), None)
        if step and step.commit > began["label"]:
            undo_step(log, "mine", step)

    # The commit that each step started from, in this round.
    began: dict[str, int] = {}
    quietly = {"index": False, "progress": False}
    steps: dict[str, Callable[[], object]] = {
        "merge": lambda: db.merge(donor.path, rename={corpus: "new"}, **quietly),
        "ingest": lambda: ingest("One more bank.\nAnd a river."),
        "label": label,
        "undo labels": take_back_labels,
        "restore labels": lambda: db.restore(began["undo labels"], labels="mine"),
        "add vectors": lambda: db.add_vectors(words, vectors_for(words), model="added", layer=1),
        "default": lambda: db.default("added"),
        "inventory": lambda: db.add_inventory(inventory, name="added", replace=True),
        "replace": lambda: ingest("A first line.\nOne more bank.\nAnd a river."),
        "annotate": lambda: db.annotate(meta={"year": "1850"}, corpus="new"),
        "merge back": lambda: db.merge(donor.path, **quietly),
        "compact": lambda: db.compact(progress=False),
        "drop": lambda: "new" in db.info()["corpus"] and db.drop(corpus="new"),
        "undo": lambda: db.restore(began["drop"]),
        "restore": lambda: db.restore(began["merge"]),
        "erase": lambda: db.compact(grace=0, progress=False),
    }

    def rows() -> dict[object, int]:
        """Checks the whole log and every file. A label set's rows include replaced labels."""
        survey = LogSurvey(Log(db.path))
        assert not survey.faults, survey.faults
        check_files(db.path, survey.state.files)
        return {p: survey.state.rows(p) for p in survey.state.partitions if p.table != "labels"}

    def digest() -> object:
        """Of the rows that the steps add, without ids: a killed writer uses some up."""
        return db.sql("""
            SELECT (SELECT sum(hash(form, position)) FROM tokens WHERE corpus = 'new'),
                   (SELECT sum(hash(form, vector)) FROM embeddings WHERE corpus = 'new'),
                   (SELECT sum(hash(meta::TEXT, text)) FROM sentences),
                   (SELECT sum(hash(corpus, form, position, label))
                    FROM labels JOIN tokens USING (token_id))
        """).fetchall()

    before, after, filesystem_steps = {}, {}, Counter[str]()
    # The first round only warms up, and merges the extract's files.
    for name, step in [*steps.items()] * 2:
        before[name], began[name] = (rows(), digest()), Log(db.path).read().version
        filesystem_steps[name] = count_filesystem_steps(step)
        after[name] = (rows(), digest())
    counts, end = Counter[str](), time.monotonic() + options.seconds
    while counts.total() < options.count and time.monotonic() < end:
        for name, step in steps.items():
            began[name] = Log(db.path).read().version
            if run_until_killed(step, chance.randrange(filesystem_steps[name])):
                counts[name] += 1
                now = rows()
                # A merge commits its vectors after all else.
                is_between = name == "merge" and all(
                    before[name][0].get(partition, 0) <= now.get(partition, 0) <= most
                    for partition, most in after[name][0].items()
                )
                assert is_between or (now, digest()) in (before[name], after[name]), name
                step()
            assert (rows(), digest()) == after[name], f"{name} ended with other contents"
        shutil.rmtree(db.path / "damaged", ignore_errors=True)
        print(f"{counts.total()} kills", flush=True)
    assert counts.keys() == steps.keys(), "some kind of write was never killed"
    assert len(db.verify()) == 0
    size = sum(db.info()["bytes"]) / 1e6
    print(f"{counts.total()} kills on a store of {size:.0f} MB, nothing lost: {dict(counts)}")


def count_filesystem_steps(write: Callable[[], object]) -> int:
    names: list[str] = []
    with watching(lambda name, _: names.append(name), WITH_RENAMES):
        write()
    return len(names)


def run_until_killed(write: Callable[[], object], step: int) -> bool:
    """Whether a child came to the filesystem step of that number, at which it is killed."""
    if (child := os.fork()) == 0:
        try:
            with watching(at_step(step, lambda: signal.raise_signal(signal.SIGKILL)), WITH_RENAMES):
                write()
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert code in (0, -signal.SIGKILL), "the writer failed"
    return code != 0


def growth(folder: Path, options: argparse.Namespace) -> None:
    db, seconds = sensebase.open(folder / "store", create=True), []
    for number in range(1, options.count + 1):
        started = time.process_time()
        db.ingest([{"text": f"The [bank] closed {number} times."}], corpus="c", progress=False)
        seconds.append(time.process_time() - started)
        if number in (20, options.count // 10, options.count):
            started = time.process_time()
            assert len(db.verify()) == 0
            print(
                f"calls {number - 15}-{number}: {statistics.mean(seconds[-16:]) * 1000:.0f} ms "
                f"each; verify {(time.process_time() - started) * 1000:.0f} ms (processor time)"
            )


def main() -> None:
    trials = {trial.__name__: trial for trial in (flips, cuts, kills, growth)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("trial", choices=trials)
    parser.add_argument("store", nargs="?")
    parser.add_argument("--count", type=int, default=1000)
    parser.add_argument("--seconds", type=float, default=float("inf"), help="stop the kills after")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as folder:
        tempfile.tempdir = os.environ["SENSEBASE_CACHE"] = folder
        trials[options.trial](Path(folder), options)


if __name__ == "__main__":
    main()
