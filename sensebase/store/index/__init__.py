"""Persistent FAISS indexes, and the search that goes through them."""
