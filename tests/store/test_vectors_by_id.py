import numpy as np

from sensebase.store.log.entries import Space


def test_has_tells_the_gaps_in_a_file_from_a_file_without_any(db):
    db.ingest([{"text": "a b c d e f g h"}], corpus="c")
    ids = np.array([row[0] for row in db.sql("SELECT token_id FROM tokens ORDER BY 1").fetchall()])
    for rows in ([1, 2, 3], [5, 7]):
        db.add_vectors(ids[rows], np.ones((len(rows), 2)), model="m", layer=0)
    has = db._store.session().vectors(Space("m", 0)).has(ids[::-1])
    assert has.tolist() == [row in (1, 2, 3, 5, 7) for row in reversed(range(8))]
