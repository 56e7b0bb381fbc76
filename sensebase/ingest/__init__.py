"""Text in, rows out: readers, encoding, and the pipeline between them and the store."""
