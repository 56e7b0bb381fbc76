"""Stores that hold just the annotated words of SemCor, once or many times over."""

from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from xml.sax.saxutils import escape, quoteattr

import numpy as np
import pyarrow as pa

import sensebase

MODEL = "google-bert/bert-base-cased"


@dataclass(frozen=True)
class Targets:
    rows: pa.Table
    vectors: np.ndarray

    @classmethod
    def of(cls, db: sensebase.Database, corpus: str) -> "Targets":
        rows, vectors = db.vectors("sense IS NOT NULL", corpus=corpus, model=MODEL, layer=12)
        return cls(rows.select(["sentence_id", "form", "lemma", "pos", "senses"]), vectors)

    def add_to(self, db: sensebase.Database, corpus: str, *, copy: int = 0) -> np.ndarray:
        """Returns their new ids. A later copy's vectors are each moved toward a random other."""
        before = db.sql("SELECT coalesce(max(token_id), -1) FROM tokens").fetchall()[0][0]
        db.ingest(self._as_xml(db.path.parent / f"{corpus}{copy}"), corpus=corpus, progress=False)
        added = db.sql("SELECT token_id FROM tokens WHERE token_id > ? ORDER BY 1", [before])
        ids, vectors = added.fetchnumpy()["token_id"], self.vectors
        if copy:
            vectors = 0.6 * vectors + 0.4 * np.random.default_rng(copy).permutation(vectors)
        db.add_vectors(ids, vectors, model="bert", layer=12, index=False)
        return ids

    def _as_xml(self, stem: Path) -> Path:
        path, numbered = stem.with_suffix(".data.xml"), enumerate(self.rows.to_pylist())
        with (
            path.open("w", encoding="utf-8") as text,
            stem.with_suffix(".gold.key.txt").open("w", encoding="utf-8") as keys,
        ):
            text.write('<corpus lang="en"><text id="d000">\n')
            for _, sentence in groupby(numbered, lambda pair: pair[1]["sentence_id"]):
                text.write("<sentence>\n")
                for number, row in sentence:
                    name = f"{stem.name}.t{number}"
                    text.write(
                        f'<instance id="{name}" lemma={quoteattr(row["lemma"])} '
                        f'pos="{row["pos"]}">{escape(row["form"])}</instance>\n'
                    )
                    print(name, *row["senses"], file=keys)
                text.write("</sentence>\n")
            text.write("</text></corpus>\n")
        return path
