"""The measures as their definitions read: pair by pair, with scikit-learn's PCA."""

from collections import defaultdict

import numpy as np
from sklearn.decomposition import PCA
from sklearn.metrics.pairwise import cosine_similarity


def mean(values):
    defined = [value for value in values if value is not None]
    return float(np.mean(defined)) if defined else None


def mean_cosine(vectors, rows, others):
    cosines, directed = cosine_similarity(vectors), vectors.any(axis=1)
    return mean(cosines[i, j] for i in rows for j in others if i != j and directed[[i, j]].all())


def word_rows(uses):
    rows = defaultdict(list)
    for row, use in enumerate(uses):
        rows[use["word"]].append(row)
    return rows


def senses(uses, vectors):
    found = {}
    for word, rows in word_rows(uses).items():
        for sense in {sense for row in rows for sense in uses[row]["senses"]}:
            inside = [row for row in rows if sense in uses[row]["senses"]]
            outside = [row for row in rows if uses[row]["senses"] and row not in inside]
            found[*word, sense] = {
                "n": len(inside),
                "vector": vectors[inside].mean(axis=0),
                "int_sim": mean_cosine(vectors, inside, inside),
                "ext_sim": mean_cosine(vectors, inside, outside),
            }
    return found


def words(uses, vectors):
    return {
        word: {
            "n": len(rows),
            "self_sim": mean_cosine(vectors, rows, rows),
            "mev": PCA().fit(vectors[rows]).explained_variance_ratio_[0] if len(rows) > 1 else None,
        }
        for word, rows in word_rows(uses).items()
    }


def isoscore(vectors):
    """Step by step: reorient, normalise the variances, and rescale their distance from uniform."""
    d = vectors.shape[1]
    variances = PCA().fit_transform(vectors).var(axis=0)
    normalised = np.sqrt(d) * variances / np.linalg.norm(variances)
    defect = np.linalg.norm(normalised - 1) / np.sqrt(2 * (d - np.sqrt(d)))
    used = (d - defect**2 * (d - np.sqrt(d))) ** 2 / d**2
    return (d * used - 1) / (d - 1)


def cosine_parts(vectors):
    units = [vector / np.linalg.norm(vector) for vector in vectors if vector.any()]
    return np.mean([u * v for i, u in enumerate(units) for v in units[:i]], axis=0)


def summary(uses, vectors):
    of_senses, of_words = senses(uses, vectors).values(), words(uses, vectors).values()
    inside, outside = (
        [s[name] for s in of_senses if s[name] is not None] for name in ("int_sim", "ext_sim")
    )
    both = [s for s in of_senses if None not in (s["int_sim"], s["ext_sim"])]
    centroids = np.array([sense["vector"] for sense in of_senses])
    shares = PCA().fit(vectors).explained_variance_ratio_
    return {
        "n": len(uses),
        "words": len(of_words),
        "senses": len(of_senses),
        "avg_norm": np.linalg.norm(vectors, axis=1).mean(),
        "mean_vec_norm": np.linalg.norm(vectors.mean(axis=0)),
        "sense_avg_norm": np.linalg.norm(centroids, axis=1).mean(),
        "sense_mean_vec_norm": np.linalg.norm(centroids.mean(axis=0)),
        "mev": shares[0],
        "explained_2": shares[:2].sum(),
        "explained_5": shares[:5].sum(),
        "explained_10": shares[:10].sum(),
        "word_mev": mean(word["mev"] for word in of_words if word["n"] >= 20),
        "int_sim": mean(inside),
        "ext_sim": mean(outside),
        "int_sim_std": np.std(inside),
        "ext_sim_std": np.std(outside),
        "int_sim_senses": len(inside),
        "ext_sim_senses": len(outside),
        "gap": mean(inside) - mean(outside),
        "paired_gap": mean(s["int_sim"] - s["ext_sim"] for s in both),
        "anisotropy": mean_cosine(vectors, range(len(uses)), range(len(uses))),
        "self_sim": mean(word["self_sim"] for word in of_words),
        "isoscore": isoscore(vectors),
        "top_dims_anisotropy": np.sort(cosine_parts(vectors))[-3:].sum(),
    }
