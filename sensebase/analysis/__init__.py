"""Rows in, results out: one module per analysis."""
