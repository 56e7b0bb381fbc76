"""Whether a dictionary puts a word's commonest sense first, judged from the dictionary alone."""

from itertools import groupby

import numpy as np
import pyarrow as pa

from sensebase.analysis.sense_space.definition_map import whole, wordings
from sensebase.schema.arrays import unit_rows
from sensebase.schema.quoting import literal
from sensebase.store.files.gloss_vectors import definition_vectors
from sensebase.store.sql.session import Session

_SAMPLED_WORDS, _SENSES_A_WORD = 200, 3
# The trust grows so steeply with the first sense's share of wins above a half, up to a limit.
_SLOPE, _MOST_TRUST = 5, 0.6
# A small dictionary's wins may be chance, so it counts as if it had so many ties as well.
_PRIOR_TIES = 60


def trust_in_order(session: Session, inventory: str) -> float:
    """The power t, from 0 to 1, for which a sense's prior odds are its rank to the power −t.

    A word on its own means its commonest sense. So where that sense comes first, the first
    definition is nearer to the bare word than the later ones are, more often than not.
    """
    senses = f"senses WHERE inventory = {literal(inventory)}"

    def measure() -> float:
        # Sense keys are WordNet's, which is known to rank by frequency.
        if session.query(rf"FROM {senses} AND regexp_matches(sense, '%[1-5]:\d\d:') LIMIT 1"):
            return 1.0
        rows = session.query(f"""
            SELECT lemma, pos, synonyms, gloss FROM (
                FROM {senses} AND rank <= {_SENSES_A_WORD}
                QUALIFY count(*) OVER (PARTITION BY lemma, pos) > 1
            ) QUALIFY dense_rank() OVER (ORDER BY sha256(lemma), pos) <= {_SAMPLED_WORDS}
            ORDER BY lemma, pos, rank
        """).to_pylist()
        if not rows:
            return 0.0
        defined = [wordings(row["lemma"], row["synonyms"], row["gloss"])[0] for row in rows]
        bare = [whole(row["lemma"].replace("_", " ")) for row in rows]
        vectors = definition_vectors(session, defined + bare)
        definitions, lemmas = np.split(unit_rows(vectors - vectors[: len(rows)].mean(axis=0)), 2)
        nearness, leads = np.vecdot(definitions, lemmas), []
        for _, word in groupby(range(len(rows)), lambda n: (rows[n]["lemma"], rows[n]["pos"])):
            first, *later = word
            leads += np.sign(nearness[first] - nearness[later]).tolist()
        return float(np.clip(_SLOPE * sum(leads) / 2 / (len(leads) + _PRIOR_TIES), 0, _MOST_TRUST))

    files = [f for f in session.state.table_files("senses") if f.partition.name == inventory]
    table = session.derived.table("order", files, lambda: pa.table({"trust": [measure()]}))
    return float(table["trust"][0].as_py())
