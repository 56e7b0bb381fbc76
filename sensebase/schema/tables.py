"""The columns of every Parquet file in a store. A change here is a change of format."""

import pyarrow as pa

from sensebase.schema.report import columns

FORMAT_VERSION = 3

# Ids pass through JSON and JavaScript, whose integers are exact only below this.
ID_LIMIT = 2**53

SENTENCES = columns("""
    sentence_id: int64,
    corpus source dataset document language text text_pair parallel_id: string,
    meta: map
""")

TOKENS = columns("""
    token_id sentence_id: int64,
    corpus language: string,
    segment position char_start char_end: int32,
    form lemma pos sense: string,
    senses: string[],
    is_target: bool,
    instance_id: string
""")

# CoNLL-U's other columns, for the words that came with them. `id` and `head` are the file's own
# numbers. The head's token is `token_id + head_offset`, which holds however ids are renumbered.
SYNTAX = columns("""
    token_id: int64,
    id: int32,
    xpos: string,
    feats: map,
    head head_offset: int32,
    deprel deps: string,
    misc extra: map
""")

# In a file, `vector` is a fixed-size list of float16 or float32. Both read as this in SQL.
VECTOR = pa.field("vector", pa.list_(pa.float32()))

SENTENCE_EMBEDDINGS = columns("""
    sentence_id: int64,
    corpus language parallel_id model: string,
    layer: int32,
    pooling: string
""").append(VECTOR)

SKIPPED = columns("token_id: int64, model: string")

SENSES = columns("""
    inventory sense lemma pos: string,
    rank: int32,
    gloss: string,
    examples synonyms: string[],
    synset category: string,
    related: string[]
""")

LABELS = columns("token_id: int64, label_set label: string, score: double")

# One row to a file. `weights` is a NumPy .npz file, and the rest says what it was learnt from.
SENSE_SPACES = columns(
    "model: string, layer: int32, train labels: string, words uses: int64, weights: binary"
)

TABLES: dict[str, pa.Schema] = {
    "sentences": SENTENCES,
    "tokens": TOKENS,
    "syntax": SYNTAX,
    "embeddings": pa.schema([*TOKENS, *columns("model: string, layer: int32"), VECTOR]),
    "sentence_embeddings": SENTENCE_EMBEDDINGS,
    "skipped": SKIPPED,
    "senses": SENSES,
    "forms": columns("inventory form lemma pos: string"),
    # What other wordnets know a synset by: its number in WordNet's files, or its interlingual id.
    "synsets": columns("inventory synset id language: string"),
    # A wordnet's pointers, named as in WN-LMF: `target` is a hypernym of `synset`, for instance.
    "relations": columns("inventory synset relation target: string"),
    "labels": LABELS,
    "sense_spaces": SENSE_SPACES,
}

INVENTORY_TABLES = ("senses", "forms", "synsets", "relations")
VECTOR_TABLES = ("embeddings", "sentence_embeddings")


def id_column(table: str) -> str | None:
    """The column that ties a table's rows to the text. Inventories have none."""
    first: str = TABLES[table].names[0]
    return first if first.endswith("_id") else None
