"""From text to vectors: checkpoints, alignment of words to sub-words, and the model."""
