"""The README of a published store, in the form of a Hugging Face dataset card."""

import json

from sensebase.schema.layers import format_layers
from sensebase.store.log.entries import size
from sensebase.store.log.state import State

CARD = "README.md"
CARD_SIGNATURE = (
    "<!-- Each push writes this card anew. Delete this line to keep your own edits. -->"
)


def dataset_card(state: State, url: str) -> str:
    languages = sorted({language for source in state.sources for language in source.languages})
    # The Hub's viewer gets the files by name, since those of earlier commits lie beside them.
    tables = [
        {"config_name": table, "data_files": [file.path for file in files]}
        for table in ("sentences", "tokens")
        if (files := state.table_files(table))
    ]
    corpora, models = "", ""
    for corpus, sources in state.corpora.items():
        counts = [(size(s.sentences), s.targets, s.tagged) for s in sources]
        corpora += _row(corpus, *(f"{sum(column):,}" for column in zip(*counts, strict=True)))
    for name, model in state.models.items():
        layers = format_layers({space.layer for space in state.spaces if space.model == name})
        models += _row(name, layers, model.dimension, model.source or "", model.fingerprint or "")
    # A folder's URL is a local path, which is not for others to see.
    address = "URL" if url.startswith("file:") else url
    return f"""---
tags: [sensebase, embeddings]
language: {json.dumps(sorted({language.partition("-")[0] for language in languages}))}
configs: {json.dumps(tables)}
---
{CARD_SIGNATURE}

# A sensebase store

Text and its contextual word vectors, as Parquet files. A query fetches only the files it needs.

```python
import sensebase

db = sensebase.open({address!r})
print(db.info())
db.extract("my-copy")  # a copy that you can write to
```

| Corpus | Sentences | Targets | With senses |
|---|---|---|---|
{corpora}
| Model | Layers | Dimensions | Source | Fingerprint |
|---|---|---|---|---|
{models}
The text, dictionaries and models keep their own licences.
"""


def _row(*cells: object) -> str:
    escaped = (
        " ".join(str(cell).split()).replace("|", r"\|").replace("<", "&lt;") for cell in cells
    )
    return f"| {' | '.join(escaped)} |\n"
