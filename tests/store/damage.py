"""A store with every kind of file in it, ways to damage a copy, and what the copy then answers."""

import json
import shutil
from unittest import mock

import sensebase
from sensebase.store.log import commits
from tests.stores import bank_records, token_ids, vectors_for

# It keeps the senses' vectors as a derived table.
NEAREST_SENSES = "nearest_senses([1, 0, 0, 0, 0, 0], 2, model := 'm', layer := 1)"
QUERIES = [
    "FROM occurrences ORDER BY token_id",
    "FROM embeddings ORDER BY model, layer, token_id",
    "SELECT layer, count(*) FROM embeddings GROUP BY ALL ORDER BY ALL",
    "FROM labels ORDER BY ALL",
    "FROM senses ORDER BY ALL",
    f"FROM sense_vectors, {NEAREST_SENSES} ORDER BY ALL",
    "FROM models ORDER BY ALL",
]
QUESTIONS = [
    *(lambda db, query=query: db.sql(query).fetchall() for query in QUERIES),
    lambda db: db.info().to_pylist(),
    lambda db: db.default().to_pylist(),
    lambda db: db.vectors()[1].tolist(),
    lambda db: db.search(vectors_for([3]), k=3, layer=1)[1].tolist(),
    lambda db: db.search(vectors_for([3]), k=3, layer=1, where="lemma = 'bank'")[1].tolist(),
]


def label(db, labels, name="mine"):
    rows = [
        {"token_id": int(token), "label": text or "(retract)"} for token, text in labels.items()
    ]
    db.label(rows, save=name)


def build(folder, checkpoint_every=5):
    """Text in two corpora, vectors, corrected labels, an inventory, an index and checkpoints."""
    with mock.patch.object(commits, "CHECKPOINT_EVERY", checkpoint_every):
        db = sensebase.open(folder / "whole", create=True)
        db.ingest(bank_records()[:3], corpus="c")
        db.ingest(bank_records()[3:], corpus="c")
        ids = token_ids(db)
        db.add_vectors(ids, vectors_for(ids), model="m", layer=1)
        label(db, {ids[0]: "wrong", ids[1]: "kept"})
        (folder / "own.csv").write_text("sense,lemma,pos,gloss\nriver,bank,NOUN,a shore\n")
        db.add_inventory(folder / "own.csv")
        db.ingest([{"text": "A third [bank] opened.", "sense": "money"}], corpus="d")
        label(db, {ids[0]: "corrected"})
        ids = token_ids(db)
        db.add_vectors(ids, vectors_for(ids, seed=2), model="m", layer=2)
    db.index(progress=False)
    db.sql(f"FROM {NEAREST_SENSES}").fetchall()
    return db


def answers(path, questions=QUESTIONS):
    """Each question's answer, or the error with which a new handle refuses it."""
    try:
        db = sensebase.open(path)
    except sensebase.StoreError as error:
        return [error] * len(questions)
    found = []
    for question in questions:
        try:
            found.append(question(db))
        except sensebase.SensebaseError as error:
            found.append(error)
    return found


def wrong(found, expected):
    """The numbers of the answers that are neither right nor refusals."""
    pairs = enumerate(zip(found, expected, strict=True))
    return [n for n, (a, b) in pairs if a != b and not isinstance(a, sensebase.SensebaseError)]


def flip(path, bit=None):
    data = bytearray(path.read_bytes())
    bit = len(data) * 4 if bit is None else bit
    data[bit // 8] ^= 1 << bit % 8
    path.write_bytes(data)


def entries(db, operation=None):
    paths = sorted(db.path.glob("log/????????????.json"))
    return [p for p in paths if operation in (None, json.loads(p.read_text())["operation"])]


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new, 1))


def as_the_first_release_wrote_it(db):
    """Take away the checksums, the backups and the count of commits."""
    shutil.rmtree(db.path / "backup")
    for path in (db.path / "sensebase.json", *db.path.glob("log/*")):
        document = json.loads(path.read_text())
        first_keys = ("id", "operation", "time", "remove", "put")
        kept = {"format": 1} | {k: v for k, v in document.items() if k in first_keys}
        path.write_text(json.dumps(kept) + "\n")
    return sensebase.open(db.path)
