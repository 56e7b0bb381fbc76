"""Real weights and real vocabularies, from the hub or its cache."""

import numpy as np
import pytest
from hypothesis import example, given, settings

from sensebase.errors import ModelError
from sensebase.ingest.encoding.checkpoint import find_checkpoint
from sensebase.ingest.encoding.encoder import EncoderOptions
from sensebase.ingest.encoding.transformer import TransformerEncoder
from sensebase.schema.passages import Passage
from tests.ingest.encoding.plain import Plain, find_tokenizer, spaced
from tests.ingest.encoding.random_text import WORDS, assert_words_own_their_subwords

pytestmark = pytest.mark.slow

SENTENCES = [
    ["She", "sat", "on", "the", "bank", "of", "the", "river", "."],
    ["Bank"],
    ["Unsurprisingly", ",", "the", "savings bank", "in", "Zürich", "raised", "its", "rates", "."],
]


def fetch(find, name):
    try:
        return find(name)
    except ModelError as error:
        if "downloading it failed" not in str(error):
            raise
        pytest.skip(f"needs {name} in the cache, or a network")


def test_bert_matches_a_plain_forward_pass():
    checkpoint = fetch(find_checkpoint, "google-bert/bert-base-cased")
    assert (checkpoint.dimension, checkpoint.layers) == (768, 12)
    encoder = TransformerEncoder(checkpoint, EncoderOptions())
    encoded = encoder.encode([spaced(words) for words in SENTENCES], layers=range(13))
    actual, plain = np.stack(list(encoded.words.values())), Plain(checkpoint.path)
    expected = np.concatenate([plain.means(words) for words in SENTENCES], axis=1)
    lengths = np.linalg.norm(actual, axis=-1) * np.linalg.norm(expected, axis=-1)
    assert ((actual * expected).sum(axis=-1) / lengths).min() >= 0.9999


@pytest.fixture(
    scope="module",
    params=["google-bert/bert-base-cased", "FacebookAI/roberta-base", "google-t5/t5-small"],
)
def tokenizer(request):
    return fetch(find_tokenizer, request.param)


@settings(derandomize=True, database=None, deadline=None, max_examples=100)
@given(words=WORDS)
@example(words=["\x04", "a", "bank"])  # SentencePiece's normaliser loses count after this.
def test_random_words_own_their_subwords(tokenizer, words):
    assert_words_own_their_subwords(tokenizer, words)


def test_a_word_inside_a_sentence_has_its_space():
    tokenizer = fetch(find_tokenizer, "FacebookAI/roberta-base")
    (ids,) = tokenizer.ids(["bank by the bank (bank)"])
    assert [tokenizer.loaded.convert_ids_to_tokens(id_) for id_ in ids] == [
        *["bank", "Ġby", "Ġthe", "Ġbank"],
        *["Ġ(", "bank", ")"],
    ]


def test_a_literal_closing_token_is_not_the_control_id():
    tokenizer = fetch(find_tokenizer, "google-t5/t5-small")
    before = tokenizer.ids(["The riverbank flooded."])
    (ids,) = tokenizer.ids(["a </s> b"])
    assert "</s>" not in map(tokenizer.loaded.convert_ids_to_tokens, ids)
    assert tokenizer.ids(["The riverbank flooded."]) == before


def test_gpt2s_first_position_is_reported_or_given_to_an_opening_token(caplog):
    checkpoint = fetch(find_checkpoint, "distilbert/distilgpt2")
    passage, encoder = spaced(SENTENCES[0]), TransformerEncoder(checkpoint, EncoderOptions())
    encoder.encode([passage], layers=[6])
    encoder.encode([Passage(passage.text, passage.spans[1:])], layers=[3])
    norms = np.linalg.norm(
        TransformerEncoder(checkpoint, EncoderOptions(bos=True))
        .encode([passage], layers=[3])
        .words[3],
        axis=1,
    )
    assert norms.max() < 2 * norms.min()
    assert not caplog.text

    norms = np.linalg.norm(encoder.encode([passage], layers=[3, 6]).words[3], axis=1)
    assert norms[0] > 20 * norms[1:].max()
    assert "At layer 3, distilbert/distilgpt2 gives" in caplog.text
    assert "bos=True" in caplog.text
