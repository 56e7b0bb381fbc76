import numpy as np
import pytest

from tests.analysis.wsd.corpora import targets, write_inventory

KEYS = ["keen%5:00:00:sharp:00", "keen%3:00:00::"]


@pytest.fixture
def warnings_of(db, tmp_path, caplog):
    def run(inventory, train, test, **options):
        rows = [(lemma, "ADJ", sense, "a gloss") for lemma, sense in inventory]
        db.add_inventory(write_inventory(tmp_path / "words.tsv", rows))
        for corpus, senses in (("train", train), ("test", test)):
            db.ingest([{"text": f"A [keen] {corpus}", "sense": s} for s in senses], corpus=corpus)
            db.add_vectors(targets(db, corpus), np.eye(len(senses), 4), model="m", layer=1)
        db.wsd(train="train", test="test", **options)
        return [message for message in caplog.messages if "inventory lacks" in message]

    return run


@pytest.mark.parametrize("backoff", ["first", "none"])
def test_test_keys_that_the_inventory_lacks_are_named(warnings_of, backoff):
    test = ["keen%3:00:00:sharp:00", KEYS[1], "keen%3:00:07::", "keen%3:00:07::"]
    [warning] = warnings_of([("keen", key) for key in KEYS], KEYS, test, backoff=backoff)
    assert "2 of the 3 gold keys of test, which have 3 uses: keen%3:00:07::, keen%3" in warning
    assert "keen%3:00:00:sharp:00 with %5" in warning


def test_training_keys_are_checked_too(warnings_of):
    [warning] = warnings_of([("keen", key) for key in KEYS], [KEYS[0], "keen%3:00:07::"], KEYS)
    assert "1 of the 2 gold keys of train" in warning


def test_a_sense_number_of_another_lemma_does_not_count(warnings_of):
    [warning] = warnings_of([("keen", "1"), ("dull", "2")], ["1"], ["1", "2"])
    assert "uses: 2." in warning


@pytest.mark.parametrize(("backoff", "count"), [("none", 0), ("first", 2)])
def test_labels_of_ones_own_matter_only_if_the_inventory_answers(warnings_of, backoff, count):
    assert len(warnings_of([("keen", KEYS[0])], ["eager"], ["eager"], backoff=backoff)) == count
