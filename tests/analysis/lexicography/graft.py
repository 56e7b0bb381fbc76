"""Model-written uses of *graft* in three senses, with vectors drawn around a centre for each."""

from itertools import product

from tests.analysis.induction.planted import planted, store_uses

_FRAMES = {
    "plant": (
        ["The gardener", "Her uncle", "An old monk", "A neighbour", "The apprentice", "Our tenant"],
        [
            "bound the [graft] to the stock with twine.",
            "waxed each [graft] on the stock before spring.",
            "saw the [graft] bear pears on a quince stock.",
            "cut one [graft] for the stock of a crab.",
        ],
    ),
    "bribery": (
        ["The reporter", "A senator", "The auditor", "One judge", "His rival"],
        [
            "exposed [graft] and corruption at the harbour.",
            "blamed corruption and [graft] for the deficit.",
            "denied any [graft] or corruption in the contracts.",
            "called the [graft] a symptom of corruption.",
        ],
    ),
    "surgery": (
        ["The surgeon", "A nurse", "Her doctor", "The registrar"],
        [
            "dressed the skin [graft] on his arm.",
            "said a skin [graft] would cover the burn.",
            "feared that the [graft] of skin was failing.",
        ],
    ),
}
_YEARS = {"plant": [1841, 1855, 1855, 1972], "bribery": [1968, 1972], "surgery": [2003]}
SIZES = {"plant": 24, "bribery": 20, "surgery": 12}


def store_graft(db, *, tagged=False, corpus="hits"):
    """Returns the token ids of each sense. Only the uses of graft have vectors."""
    records = [
        {"text": " ".join(parts), "lemma": "graft", "year": _YEARS[sense][n % len(_YEARS[sense])]}
        | ({"sense": sense} if tagged else {})
        for sense, frames in _FRAMES.items()
        for n, parts in enumerate(product(*frames))
    ]
    ids = store_uses(db, records, planted(list(SIZES.values()))[0], corpus=corpus)
    return {"plant": ids[:24], "bribery": ids[24:44], "surgery": ids[44:]}


def give(db, ids, senses, count=5, label_set="mine"):
    rows = [{"token_id": id_, "label": sense} for sense in senses for id_ in ids[sense][:count]]
    db.label(rows, save=label_set)


def labels_of(db, label_set="mine"):
    rows = db.sql("SELECT token_id, label, score FROM labels WHERE label_set = ?", [label_set])
    return {id_: (label, score) for id_, label, score in rows.fetchall()}
