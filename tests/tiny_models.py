"""Small models with random weights, made without any download."""

import string
from pathlib import Path

_WORDS = """
the a an of on in to by and or at it its is was she he they we sat river bank banks money rate
rates raised rose again closed loan water bright child foot took place
"""
WORDS = _WORDS.split()
CHARACTERS = string.ascii_letters + string.digits + string.punctuation + "äöüßéèàçñÄÖÜÉ"


def tiny_bert(folder, *, seed=0, hidden=32, layers=3) -> Path:
    """Save a cased BERT that can spell any ASCII word, and takes 128 positions."""
    import torch
    from transformers import BertConfig, BertModel, BertTokenizer

    from sensebase.ingest.encoding.quiet import quiet_transformers

    specials = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
    pieces = [*specials, *CHARACTERS, *(f"##{c}" for c in CHARACTERS), *WORDS]
    vocabulary = {piece: number for number, piece in enumerate(dict.fromkeys(pieces))}
    config = BertConfig(
        vocab_size=len(vocabulary),
        hidden_size=hidden,
        num_hidden_layers=layers,
        num_attention_heads=2,
        intermediate_size=2 * hidden,
        max_position_embeddings=128,
        initializer_range=0.2,  # Large enough for context to move a word's vector.
    )
    with torch.random.fork_rng(), quiet_transformers():
        torch.manual_seed(seed)
        BertModel(config).save_pretrained(folder)
        BertTokenizer(vocab=vocabulary, do_lower_case=False).save_pretrained(folder)
    return Path(folder)
