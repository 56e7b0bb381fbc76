"""How alike two sets of vectors are when they describe the same rows."""
