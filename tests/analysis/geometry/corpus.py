"""A small tagged corpus with every kind of token that geometry must tell apart."""

import numpy as np

# (lemma, POS, senses, uses)
WORDS = [
    ("foot", "NOUN", ["body"], 14),
    ("Foot", "PROPN", ["body"], 2),
    ("foot", "NOUN", ["unit"], 9),
    ("foot", "NOUN", ["body", "base"], 2),
    ("foot", "NOUN", ["base"], 1),
    ("foot", "NOUN", [], 3),
    ("foot", "VERB", ["body"], 3),
    ("be", "AUX", ["copula"], 12),
    ("be", "VERB", ["copula"], 6),
    ("be", "VERB", ["exist"], 5),
    ("run", None, ["move"], 4),
    ("run", None, ["manage"], 1),
    ("oak", "NOUN", ["tree"], 5),
    ("rare", "ADJ", ["seldom"], 1),
]


def add_uses(db, words, corpus="c"):
    """Ingests a sentence per use, shuffled. Gives the targets' rows, as they were written."""
    uses = [(lemma, pos, senses) for lemma, pos, senses, count in words for _ in range(count)]
    uses = [uses[i] for i in np.random.default_rng(0).permutation(len(uses))]
    db.ingest(
        [
            {"text": f"the [{lemma}] {i}", "lemma": lemma, "pos": pos, "sense": senses or None}
            for i, (lemma, pos, senses) in enumerate(uses)
        ],
        corpus=corpus,
    )
    ids = db.sql(
        "SELECT token_id FROM tokens WHERE is_target AND corpus = ? ORDER BY 1", [corpus]
    ).fetchall()
    merged = {"AUX": "VERB", "PROPN": "NOUN"}
    return [
        {"id": token, "word": (lemma.lower(), merged.get(pos, pos)), "senses": senses}
        for (token,), (lemma, pos, senses) in zip(ids, uses, strict=True)
    ]


def add_clustered(db, uses, *, model="m", layer=1, dimension=12, seed=0):
    """Stores vectors that lie near their sense's centre, far from the origin. Gives them."""
    rng = np.random.default_rng(seed)
    centres = {}
    vectors = rng.normal(size=(len(uses), dimension)) * np.linspace(0.2, 1, dimension)
    for vector, use in zip(vectors, uses, strict=True):
        key = use["word"], tuple(use["senses"][:1])
        vector += centres.setdefault(key, 2 * rng.normal(size=dimension))
    vectors = (vectors + 3 * rng.normal(size=dimension)).astype(np.float32)
    db.add_vectors([u["id"] for u in uses], vectors, model=model, layer=layer, dtype="float32")
    return vectors.astype(np.float64)
