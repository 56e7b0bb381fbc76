"""Vectors from transformers alone, one sentence at a time, for stored ones to be compared with."""

import numpy as np


class PlainForward:
    """For WordPiece models, on text whose words are separated by spaces."""

    def __init__(self, name):
        from transformers import AutoModel, AutoTokenizer

        self.tokenizer = AutoTokenizer.from_pretrained(name)
        self.model = AutoModel.from_pretrained(name).eval()

    def states(self, text, layer, pair=None):
        inputs = self.tokenizer(text, pair, return_tensors="pt")
        states = self.model(**inputs, output_hidden_states=True).hidden_states
        return states[layer][0].detach().numpy()

    def words(self, text, layer):
        counts = [len(self.tokenizer.tokenize(word)) for word in text.split()]
        pieces = np.split(self.states(text, layer)[1:-1], np.cumsum(counts)[:-1])
        return np.array([piece.mean(axis=0) for piece in pieces])
