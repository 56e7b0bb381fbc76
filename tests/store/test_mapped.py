import numpy as np
import pyarrow.parquet as pq
import pytest

import sensebase
from sensebase import StoreError
from sensebase.store.files.parquet import widened
from tests.stores import token_ids


def test_widening_agrees_with_numpy_on_every_finite_float16():
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16)
    halves = halves[np.isfinite(halves)]
    assert widened(halves).tobytes() == halves.astype(np.float32).tobytes()


def filled(db, words, width, dtype):
    db.ingest([{"text": "word " * 50}] * (words // 50), corpus="c")
    ids = token_ids(db)
    vectors = np.random.default_rng(0).normal(size=(len(ids), width))
    db.add_vectors(ids, vectors, model="m", layer=0, dtype=dtype)
    (path,) = db.path.glob("data/embeddings/*")
    return path


@pytest.mark.parametrize(
    ("words", "width", "dtype"),
    [(50, 1, "float16"), (2100, 769, "float16"), (2100, 301, "float32"), (50, 300_000, "float32")],
)
def test_rows_read_in_place_are_those_that_pyarrow_decodes(db, words, width, dtype):
    table = pq.read_table(filled(db, words, width, dtype)).sort_by("token_id")
    expected = table["vector"].combine_chunks().flatten().to_numpy().reshape(words, width)
    np.testing.assert_array_equal(db.vectors()[1], expected)
    np.testing.assert_array_equal(db.vectors("token_id % 7 = 3")[1], expected[3::7])


def test_no_damaged_byte_of_a_page_gives_other_numbers(db):
    path = filled(db, 50, 4, "float16")
    sound, expected = path.read_bytes(), db.vectors()[1]
    metadata = pq.read_metadata(path)
    chunk = metadata.row_group(0).column(metadata.num_columns - 1)
    ids, space, refused = token_ids(db), db._store.log.read().space(), 0
    for place in range(chunk.total_compressed_size):
        data = bytearray(sound)
        data[chunk.data_page_offset + place] ^= 1 << place % 8
        path.unlink()
        path.write_bytes(data)
        try:
            found = sensebase.open(db.path)._store.session().vectors(space).take(ids)
        except StoreError:
            refused += 1
        else:
            np.testing.assert_array_equal(found, expected)
    assert refused >= expected.size * 2
