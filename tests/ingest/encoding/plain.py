"""The reference: transformers on one sentence at a time, aligned by counting and not by offsets."""

import numpy as np
import torch
import transformers as hf

from sensebase.ingest.encoding.checkpoint import find_checkpoint
from sensebase.ingest.encoding.tokenizer import Tokenizer
from sensebase.schema.passages import Passage, Span


def find_tokenizer(name):
    return Tokenizer.load(find_checkpoint(name, weights=False))


def spaced(words, **fields):
    """A passage of the words joined by spaces, with a span for each."""
    spans, start = [], 0
    for word in words:
        spans.append(Span(start, start + len(word)))
        start += len(word) + 1
    return Passage(" ".join(words), spans, **fields)


def assert_same(actual, expected):
    """Each vector is within a ten-thousandth of its length of the expected one."""
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert actual.shape == expected.shape
    error = np.linalg.norm(actual - expected, axis=-1)
    np.testing.assert_array_less(error, 1e-4 * np.linalg.norm(expected, axis=-1))


class Plain:
    def __init__(self, folder):
        self.tokenizer = hf.AutoTokenizer.from_pretrained(folder)
        config = hf.AutoConfig.from_pretrained(folder)
        loader = hf.AutoModelForTextEncoding if config.model_type == "t5" else hf.AutoModel
        model = loader.from_pretrained(folder, dtype=torch.float32).eval()
        self.model = model.get_encoder() if config.model_type == "bart" else model
        mask = self.tokenizer("a", return_special_tokens_mask=True)["special_tokens_mask"]
        self.opening, self.closing = mask.index(0), mask[::-1].index(0)

    def ids(self, text):
        return self.tokenizer(text, add_special_tokens=False, split_special_tokens=True).input_ids

    def run(self, inputs):
        """(layers, positions, dimension)"""
        tensors = {name: torch.tensor([values]) for name, values in inputs.items()}
        with torch.no_grad():
            return torch.cat(self.model(**tensors, output_hidden_states=True).hidden_states).numpy()

    def states(self, text):
        return self.run(self.tokenizer(text, split_special_tokens=True))

    def states_of_ids(self, ids):
        example = self.tokenizer("a")
        inputs = {}
        for name, values in example.items():
            middle = ids if name == "input_ids" else [values[self.opening]] * len(ids)
            inputs[name] = values[: self.opening] + middle + values[len(values) - self.closing :]
        return self.run(inputs)

    def subwords(self, words):
        """For each word, the numbers of the sub-words it adds to the text, less leading spaces."""
        tokens = self.tokenizer.convert_ids_to_tokens(self.ids(" ".join(words)))
        numbers, start = [], 0
        for count in range(1, len(words) + 1):
            end = len(self.ids(" ".join(words[:count])))
            while start < end and tokens[start] in ("▁", "Ġ", " "):
                start += 1
            numbers.append(np.arange(start, end))
            start = end
        return numbers

    def words(self, words):
        """For each word, (layers, its sub-words, dimension)."""
        states = self.states(" ".join(words))
        return [states[:, self.opening + numbers] for numbers in self.subwords(words)]

    def means(self, words):
        """(layers, words, dimension), for the words that have a sub-word."""
        return np.stack([word.mean(axis=1) for word in self.words(words) if word.size], axis=1)
