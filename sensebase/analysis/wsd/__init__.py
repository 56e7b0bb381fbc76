"""Telling which sense a word has: the methods that `lookup` and `wsd` share, and scoring."""
