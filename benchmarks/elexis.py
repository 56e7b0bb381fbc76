"""Fit or measure `--method best` with a definition map, on ELEXIS-WSD.

    python benchmarks/elexis.py store STORE DATA     embeds what the others need
    python benchmarks/elexis.py fit STORE en es bg   rewrites the map's weights in wsd/weights.json
    python benchmarks/elexis.py score STORE it nl
    python benchmarks/elexis.py lemmas DATA it nl    how often an inflected word finds its lemma

The instances are the ambiguous words of each language's first 150 sentences whose gold sense its
dictionary has. A user's labels are simulated by the gold senses of the next 250 sentences.
"""

import sys
import tempfile
from dataclasses import replace

import numpy as np
from wsd_best import Choices, Word, write_weights

import sensebase
from sensebase.analysis.wsd import best
from sensebase.analysis.wsd.lemmas import Morphology
from sensebase.analysis.wsd.methods import Method
from sensebase.tagging.predictions import TestSet

MODEL = "FacebookAI/xlm-roberta-base"
FEATURES = """definition mapped_uses mapped_blend has_use_or_example log_length order
    blend headword gloss nearest_use_or_example has_centroid log_count""".split()  # noqa: SIM905
TESTED = "split_part(meta['sent_id'], '.', 1)::INT <= 150"


def store(db, data):
    for language in ("en", "es", "bg", "it", "nl"):
        start = f"{data}/elexis-wsd-{language}"
        db.add_inventory(f"{start}_sense-inventory.tsv", name=language)
        limit = 150 if language in ("it", "nl") else 400
        db.ingest(f"{start}_corpus.conllu", corpus=language, limit=limit, model=MODEL, fast=True)


def words(session, language, shown):
    """`shown` is what is known beside the definitions: nothing, labels or examples."""
    method, random = Method("best", inventory=language), np.random.default_rng(0)
    train, where = (None, None) if shown == "nothing" else (language, f"NOT {TESTED}")
    task = TestSet(
        session, method, train, language, "none", TESTED, where, None, "targets", None, None
    )
    (spaces,) = task.runs
    scorer, gold = method.scorer(task.training, spaces, task.lexicon), task.instances["senses"]
    for batch in task.batches(spaces):
        kept = []
        for group in batch:
            senses = [sense for sense in group.senses if sense.entry]
            if shown == "examples":
                # Among senses that all have a use, hide some uses at random: a dictionary's
                # example, unlike a label, does not show that its sense is common.
                senses = [s for s in senses if len(s.uses)]
                senses = [replace(s, uses=s.uses[: random.integers(2)]) for s in senses]
            listed = {sense.name for sense in senses}
            rows = [row for row in group.rows if listed.intersection(gold[row].as_py())]
            if len(listed) > 1 and rows:
                kept.append(replace(group, rows=np.array(rows), senses=senses))
        evidence = scorer.evidence(*task.load(kept, spaces, scorer.transform))
        for group, known in zip(kept, evidence, strict=True):
            right = [[s.name in gold[row].as_py() for s in group.senses] for row in group.rows]
            if shown == "examples":
                swapped = {"centroid": known.views["examples"], "examples": known.views["centroid"]}
                known = replace(known, views=known.views | swapped, counts=0 * known.counts)
            yield Word(known, np.array(right), [f"{language}, {shown}"] * len(right))


def report(cases, weights):
    print("language, shown | n | best | first sense | chance | mean confidence | calibration error")
    for some in cases:
        choices = Choices(some, names=FEATURES)
        right, confidence = choices.answers(weights)
        first = np.concatenate([word.gold[:, word.evidence.ranks.argmin()] for word in some])
        error = np.abs(np.bincount((10 * confidence).astype(int), confidence - right)).sum()
        shares = right, first, 1 / choices.sizes, confidence, error / len(right)
        figures = (f"{100 * np.mean(share):.1f}" for share in shares)
        print(choices.datasets[0], len(right), *figures, sep=" | ", flush=True)


def lemmas(data, language):
    """Over the whole corpus, of the inflected words that have a sense."""
    start = f"{data}/elexis-wsd-{language}"
    with tempfile.TemporaryDirectory() as folder:
        db = sensebase.open(folder, create=True)
        db.add_inventory(f"{start}_sense-inventory.tsv", name=language)
        db.ingest(f"{start}_corpus.conllu", corpus=language)
        words = db.sql(
            "SELECT form, lemma_key(lemma) AS key FROM tokens WHERE sense IS NOT NULL"
            " AND key <> lemma_key(form) AND key IN (SELECT lemma_key(lemma) FROM senses)"
        ).fetchall()
        found = Morphology(db._store.session(), None, [language]).lemmas([w[0] for w in words])
    print(language, len(words), f"{np.mean([lemma in found[form] for form, lemma in words]):.1%}")


def main(action, path, *arguments):
    if action == "lemmas":
        return [lemmas(path, language) for language in arguments]
    db = sensebase.open(path, create=action == "store")
    if action == "store":
        return store(db, *arguments)
    session, weights = db._store.session(), best.shipped_weights().get(best.WITH_MAP)
    shown = ("nothing", "labels", "examples") if action == "fit" else ("nothing",)
    cases = [list(words(session, language, kind)) for language in arguments for kind in shown]
    if action == "fit":
        weights = Choices([word for some in cases for word in some], names=FEATURES).fit()
        write_weights({best.WITH_MAP: weights})
    return report(cases, weights)


if __name__ == "__main__":
    main(*sys.argv[1:])
