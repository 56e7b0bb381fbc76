"""A made-up model: a few of its directions carry sense, and louder ones carry noise."""

import numpy as np

from tests.analysis.induction.planted import store_uses

DIMENSION, SENSE_DIMENSIONS = 24, 12
_MIXING = np.linalg.qr(np.random.default_rng(0).normal(size=(DIMENSION, DIMENSION)))[0]


def vectors_of(senses, seed):
    """Float32 vectors for one word's uses, given the number of each one's sense."""
    random = np.random.default_rng(seed)
    centres = np.linalg.qr(random.normal(size=(SENSE_DIMENSIONS, 4)))[0].T * 3
    meaning = centres[senses] + 0.15 * random.normal(size=(len(senses), SENSE_DIMENSIONS))
    noise = 2 * random.normal(size=(len(senses), DIMENSION - SENSE_DIMENSIONS))
    return (np.hstack([meaning, noise]) @ _MIXING + 1).astype(np.float32)


def store_words(db, corpus, words, *, seed=0, **options):
    """`words` gives each lemma its uses' senses. The first half of them are in `grouping` 1."""
    records = [
        {"text": f"Use {use} of [{lemma}].", "lemma": lemma, "pos": "NOUN"}
        | {"sense": f"{lemma}.{sense}", "grouping": 1 + 2 * use // len(senses)}
        for lemma, senses in words.items()
        for use, sense in enumerate(senses)
    ]
    vectors = np.vstack([vectors_of(own, [seed, n]) for n, own in enumerate(words.values())])
    return np.array(store_uses(db, records, vectors, corpus=corpus, **options)), vectors


TRAINING = {f"train{number}": [0, 1] * 6 for number in range(140)}
# In the second period, the new sense takes 0, 4, 8 ... 20 of the 20 uses.
TESTING = {f"word{new}": [0] * (40 - new) + [1] * new for new in range(0, 24, 4)}
