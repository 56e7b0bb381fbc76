"""Sense induction: clustering the uses of a word, and scoring the clusters against senses."""
