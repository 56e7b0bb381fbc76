"""Every family's real architecture and tokenizer class, with small random weights."""

import json
import string
from pathlib import Path

import torch
import transformers as hf
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors

from sensebase.ingest.encoding.quiet import quiet_transformers
from tests.tiny_models import CHARACTERS, WORDS, tiny_bert

LAYERS = 3
POSITIONS = 64
SIZES = {
    "hidden_size": 32,
    "num_hidden_layers": LAYERS,
    "num_attention_heads": 2,
    "intermediate_size": 64,
    "max_position_embeddings": POSITIONS,
    "initializer_range": 0.2,
}


def numbered(pieces):
    return {piece: number for number, piece in enumerate(dict.fromkeys(pieces))}


def merges_of(words, end=""):
    """Merges that build each word from left to right."""
    merges = []
    for word in words:
        symbols = [*word[:-1], word[-1] + end]
        merges += [("".join(symbols[:i]), symbols[i]) for i in range(1, len(symbols))]
    return list(dict.fromkeys(merges))


def byte_pairs(specials):
    merges = merges_of([f"Ġ{word}" for word in WORDS])
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    return {"vocab": numbered([*specials, *alphabet, *map("".join, merges)]), "merges": merges}


def unigrams(specials):
    # 我去 spans two words of the Chinese case, as real pieces do.
    pieces = dict.fromkeys(["▁", *CHARACTERS, *(f"▁{word}" for word in WORDS), "我去", "银", "行"])
    return [(token, 0.0) for token in specials] + [(piece, -5.0) for piece in pieces]


def word_pieces(kind):
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *CHARACTERS, *WORDS]
    return kind(vocab=numbered([*pieces, *(f"##{c}" for c in CHARACTERS)]), do_lower_case=False)


def from_files(kind, folder, pieces, merges, header=""):
    (folder / "vocab.json").write_text(json.dumps(numbered(pieces)), encoding="utf-8")
    lines = "".join(f"{a} {b}\n" for a, b in merges)
    (folder / "merges.txt").write_text(header + lines, encoding="utf-8")
    return kind(str(folder / "vocab.json"), str(folder / "merges.txt"))


def roberta(folder):
    tokenizer = hf.RobertaTokenizer(**byte_pairs(["<s>", "<pad>", "</s>", "<unk>", "<mask>"]))
    sizes = SIZES | {"max_position_embeddings": POSITIONS + 2, "type_vocab_size": 1}
    return tokenizer, hf.RobertaForMaskedLM, hf.RobertaConfig(**sizes)


def gpt2(folder):
    tokenizer = hf.GPT2Tokenizer(**byte_pairs(["<|endoftext|>"]))
    config = hf.GPT2Config(
        n_embd=32, n_layer=LAYERS, n_head=2, n_positions=POSITIONS, initializer_range=0.2
    )
    return tokenizer, hf.GPT2LMHeadModel, config


def xlnet(folder):
    specials = ["<unk>", "<s>", "</s>", "<cls>", "<sep>", "<pad>", "<mask>", "<eod>", "<eop>"]
    config = hf.XLNetConfig(d_model=32, n_layer=LAYERS, n_head=2, d_inner=64, initializer_range=0.2)
    return hf.XLNetTokenizer(vocab=unigrams(specials)), hf.XLNetLMHeadModel, config


def xlm(folder):
    merges = merges_of(WORDS, "</w>")
    specials = ["<s>", "</s>", "<pad>", "<unk>", *(f"<special{n}>" for n in range(10))]
    pieces = [*specials, *CHARACTERS, *(f"{c}</w>" for c in CHARACTERS), *map("".join, merges)]
    config = hf.XLMConfig(
        emb_dim=32, n_layers=LAYERS, n_heads=2, max_position_embeddings=POSITIONS, init_std=0.2
    )
    return from_files(hf.XLMTokenizer, folder, pieces, merges), hf.XLMWithLMHeadModel, config


def ctrl(folder):
    merges = merges_of(WORDS, "</w>")
    stems = [*CHARACTERS, *("".join(merge).removesuffix("</w>") for merge in merges)]
    pieces = ["<unk>", *stems, *(f"{stem}@@" for stem in stems)]
    tokenizer = from_files(hf.CTRLTokenizer, folder, pieces, merges, "#version: 0.2\n")
    config = hf.CTRLConfig(
        n_embd=32, n_layer=LAYERS, n_head=2, dff=64, n_positions=POSITIONS, initializer_range=0.2
    )
    return tokenizer, hf.CTRLLMHeadModel, config


def xlm_roberta(folder):
    vocabulary = unigrams(["<s>", "<pad>", "</s>", "<unk>", "<mask>"])
    sizes = SIZES | {"max_position_embeddings": POSITIONS + 2, "type_vocab_size": 1}
    config = hf.XLMRobertaConfig(**sizes)
    return hf.XLMRobertaTokenizer(vocab=vocabulary), hf.XLMRobertaForMaskedLM, config


def distilbert(folder):
    config = hf.DistilBertConfig(
        dim=32,
        n_layers=LAYERS,
        n_heads=2,
        hidden_dim=64,
        max_position_embeddings=POSITIONS,
        initializer_range=0.2,
    )
    return word_pieces(hf.DistilBertTokenizer), hf.DistilBertForMaskedLM, config


def deberta(folder):
    tokenizer = hf.DebertaTokenizer(**byte_pairs(["[PAD]", "[CLS]", "[SEP]", "[UNK]", "[MASK]"]))
    config = hf.DebertaConfig(**SIZES, relative_attention=True, pos_att_type=["c2p", "p2c"])
    return tokenizer, hf.DebertaModel, config


def deberta_v3(folder):
    vocabulary = unigrams(["[PAD]", "[CLS]", "[SEP]", "[UNK]", "[MASK]"])
    config = hf.DebertaV2Config(
        **SIZES,
        relative_attention=True,
        pos_att_type=["c2p", "p2c"],
        position_biased_input=False,
        position_buckets=16,
        share_att_key=True,
    )
    return hf.DebertaV2Tokenizer(vocab=vocabulary), hf.DebertaV2Model, config


def modernbert(folder):
    names = {"pad": "[PAD]", "cls": "[CLS]", "sep": "[SEP]", "unk": "[UNK]", "mask": "[MASK]"}
    backend = Tokenizer(models.BPE(**byte_pairs(names.values())))
    backend.normalizer = normalizers.NFC()
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.post_processor = processors.TemplateProcessing(
        "[CLS] $A [SEP]", "[CLS] $A [SEP] $B [SEP]", [("[CLS]", 1), ("[SEP]", 2)]
    )
    tokens = {f"{role}_token": token for role, token in names.items()}
    ids = {"pad_token_id": 0, "cls_token_id": 1, "sep_token_id": 2}
    config = hf.ModernBertConfig(**SIZES, **ids, bos_token_id=1, eos_token_id=2, local_attention=16)
    return hf.TokenizersBackend(tokenizer_object=backend, **tokens), hf.ModernBertModel, config


def t5_config():
    return hf.T5Config(d_model=32, d_kv=16, d_ff=64, num_layers=LAYERS, num_heads=2)


def t5(folder):
    vocabulary = unigrams(["<pad>", "</s>", "<unk>"])
    tokenizer = hf.T5Tokenizer(vocab=vocabulary, extra_ids=0, model_max_length=POSITIONS)
    return tokenizer, hf.T5ForConditionalGeneration, t5_config()


def byt5(folder):
    return hf.ByT5Tokenizer(model_max_length=128), hf.T5EncoderModel, t5_config()


def llama(folder):
    merges = merges_of([f"▁{word}" for word in WORDS])
    raw_bytes = [f"<0x{byte:02X}>" for byte in range(256)]
    pieces = ["<unk>", "<s>", "</s>", *raw_bytes, "▁", *string.ascii_letters, *map("".join, merges)]
    tokenizer = hf.LlamaTokenizer(vocab=numbered(pieces), merges=merges, add_bos_token=True)
    return tokenizer, hf.LlamaForCausalLM, hf.LlamaConfig(**SIZES, num_key_value_heads=1)


def bart(folder):
    config = hf.BartConfig(
        d_model=32,
        encoder_layers=LAYERS,
        decoder_layers=1,
        encoder_attention_heads=2,
        decoder_attention_heads=2,
        encoder_ffn_dim=64,
        decoder_ffn_dim=64,
        max_position_embeddings=POSITIONS,
        init_std=0.2,
    )
    return roberta(folder)[0], hf.BartModel, config


def convbert(folder):
    """Its convolutions run over the padding, mask or no mask."""
    return word_pieces(hf.BertTokenizer), hf.ConvBertModel, hf.ConvBertConfig(**SIZES)


_BUILDERS = [roberta, gpt2, xlnet, xlm, ctrl, xlm_roberta, distilbert, deberta, deberta_v3]
_BUILDERS += [modernbert, t5, byt5, llama, bart, convbert]
FAMILIES = ["bert", *(builder.__name__ for builder in _BUILDERS)]


def save_family(name, folder) -> Path:
    if name == "bert":
        return tiny_bert(folder, layers=LAYERS)
    folder.mkdir(parents=True, exist_ok=True)
    with torch.random.fork_rng(), quiet_transformers():
        torch.manual_seed(0)
        tokenizer, model_class, config = next(b for b in _BUILDERS if b.__name__ == name)(folder)
        config.vocab_size = len(tokenizer)
        model_class(config).save_pretrained(folder)
        tokenizer.save_pretrained(folder)
    return folder
