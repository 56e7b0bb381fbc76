"""The inventory's gloss for each sense that a table or picture names."""

from __future__ import annotations

import numpy as np
import pyarrow as pa

from sensebase.store.session import Session

# A longer list would bury the table that it explains.
_LISTED = 20


def with_glosses(session: Session, rows: pa.Table) -> pa.Table:
    """Add `gloss` to rows of `lemma`, `pos` and `sense`, spelt as they are matched.

    A missing POS matches any. Of several inventories that list a sense, the first by name counts.
    """
    if not session.state.names("senses"):
        return rows.append_column("gloss", pa.nulls(len(rows), pa.string()))
    named = rows.select(["lemma", "pos", "sense"]).append_column("place", [np.arange(len(rows))])
    found = session.query(
        "SELECT arg_min(gloss, (inventory, rank)) FROM named n LEFT JOIN senses s"
        " ON lemma_key(s.lemma) = n.lemma AND s.sense = n.sense"
        " AND coalesce(sense_pos(s.pos) = n.pos, true) GROUP BY place ORDER BY place",
        {"named": named},
    )
    return rows.append_column("gloss", found[0])


def gloss_notes(rows: pa.Table) -> list[str]:
    """A line for each sense with a gloss, if they are few. Columns are too narrow for them."""
    pairs = zip(rows["sense"].to_pylist(), rows["gloss"].to_pylist(), strict=True)
    lines = [f"{sense}  {gloss}" for sense, gloss in dict.fromkeys(pairs) if gloss]
    if len(lines) > _LISTED:
        return ["The glosses are in the data: --format csv, or --out FILE."]
    return lines
