"""The values that an option may have. Help, completion and type checkers all read them here.

`commands.command` refuses any other value, so no procedure checks an option of these types again.
"""

from typing import Annotated, Literal

# Whole numbers, with the least that each may be.
Positive = Annotated[int, 1]
NonNegative = Annotated[int, 0]

Dataset = Literal["semcor", "wsd-eval", "wordnet", "xnli-extension", "ntrex"]

Tokens = Literal["targets", "all"]
EmbeddedTokens = Literal["all", "targets", "none"]
ComparedTokens = Literal["first", "targets", "all"]
Subwords = Literal["mean", "first", "last"]
WordVector = Literal["subwords", "sentence"]
Pool = Literal["cls", "mean"]
Dtype = Literal["float16", "float32"]
Transform = Literal["center", "standardize", "abtt", "whiten", "senses", "auto", "none"]

WsdMethod = Literal["centroid", "knn", "best"]
Backoff = Literal["none", "first"]
Glosses = Literal["common", "all", "none"]
TagFormat = Literal["text", "conllu", "jsonl", "json", "csv", "tsv"]

Clustering = Literal["auto", "kmeans", "dominant-sets"]
Granularity = Literal["coarse", "medium", "fine"]
ChangeMeasure = Literal["apd", "prt", "jsd"]
Shuffle = Literal["documents", "uses"]
ScoreRows = Literal["lemma"]
Projection = Literal["tsne", "pca"]
GeometryRows = Literal["lemma", "sense", "dimension"]

Metric = Literal["pwcca", "cca", "svcca", "cka", "debiased-cka", "retrieval"]
Overlap = Literal["subword", "word", "char"]
OverlapMetric = Literal["jaccard", "count"]
