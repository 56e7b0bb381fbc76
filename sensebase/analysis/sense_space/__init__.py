"""A learnt map of word vectors, under which two uses are close if they have the same sense."""
