"""A small made-up benchmark with random vectors, and brute-force answers to compare with."""

from types import SimpleNamespace

import numpy as np

SENSES = {("bank", "NOUN"): 3, ("bank", "VERB"): 2, ("run", "VERB"): 4, ("bright", "ADJ"): 2}
DIMENSION = 12


def write_inventory(path, rows, header=("lemma", "pos", "sense", "gloss")):
    path.write_text("".join("\t".join(row) + "\n" for row in [header, *rows]), encoding="utf-8")
    return path


def targets(db, corpus):
    query = "SELECT token_id FROM tokens WHERE corpus = ? AND is_target ORDER BY token_id"
    return np.array([row[0] for row in db.sql(query, [corpus]).fetchall()])


def benchmark(db, folder):
    """Training text, and test text in two data sets with an unseen sense and an unseen lemma."""
    random = np.random.default_rng(0)
    senses = [(w, p, f"{w}.{p[0]}.{n}") for (w, p), count in SENSES.items() for n in range(count)]
    unseen = [("bank", "NOUN", "bank.N.9"), ("heron", "NOUN", "heron.1"), ("heron", "NOUN", "h.2")]
    centres = {sense: random.normal(size=DIMENSION) for _, _, sense in senses + unseen}
    stretch = random.uniform(0.3, 4, DIMENSION)
    made = SimpleNamespace(db=db, inventory=[*reversed(senses), *unseen])
    for corpus, size, choices in (("train", 150, senses), ("test", 90, senses + unseen)):
        rows = []
        for number in range(size):
            lemma, pos, sense = choices[random.integers(len(choices))]
            rivals = [s for w, p, s in choices if (w, p) == (lemma, pos) and s != sense]
            rows.append(
                {
                    "text": f"{corpus} {number} [{lemma}]",
                    "lemma": lemma,
                    "pos": "AUX" if lemma == "run" and number % 5 == 0 else pos,
                    "sense": [sense, rivals[0]] if number % 7 == 0 else [sense],
                    "dataset": "ab"[number % 2],
                    "half": str(number * 2 // size),
                }
            )
        db.ingest(rows, corpus=corpus, language="en")
        for row, token_id in zip(rows, targets(db, corpus), strict=True):
            row |= {"token_id": token_id, "pos": row["pos"].replace("AUX", "VERB")}
        for layer, noise in ((1, 2.5), (2, 1.3)):
            near = [centres[r["sense"][0]] + noise * random.normal(size=DIMENSION) for r in rows]
            vectors = ((np.array(near) + 2) * stretch).astype(np.float32)
            db.add_vectors(targets(db, corpus), vectors, model="m", layer=layer, dtype="float32")
            for row, vector in zip(rows, vectors, strict=True):
                row[layer] = vector.astype(np.float64)
        setattr(made, corpus, rows)
    rows = [(*entry, f"the gloss of {entry[2]}") for entry in made.inventory]
    db.add_inventory(write_inventory(folder / "words.tsv", rows))
    return made


def cosine(a, b):
    return a @ b / np.linalg.norm(a) / np.linalg.norm(b)


def same_word(train, instance):
    return [r for r in train if (r["lemma"], r["pos"]) == (instance["lemma"], instance["pos"])]


def nearest_centroid(train, instance, layer, change=lambda vector: vector):
    uses = same_word(train, instance)
    means = {
        sense: np.mean([change(r[layer]) for r in uses if sense in r["sense"]], axis=0)
        for use in uses
        for sense in use["sense"]
    }
    return max(means, key=lambda s: cosine(means[s], change(instance[layer])), default=None)


def vote(train, instance, layer, k):
    uses = sorted(same_word(train, instance), key=lambda r: -cosine(r[layer], instance[layer]))
    votes = [sense for use in uses[:k] for sense in sorted(use["sense"])]
    return max(votes, key=votes.count, default=None)


def measures(instances, answers):
    right = sum(answer in row["sense"] for row, answer in zip(instances, answers, strict=True))
    answered = sum(answer is not None for answer in answers)
    precision, recall = 100 * right / answered, 100 * right / len(instances)
    f1 = 2 * precision * recall / (precision + recall)
    return {"n": len(instances), "answered": answered} | {
        "precision": precision,
        "recall": recall,
        "f1": f1,
    }
