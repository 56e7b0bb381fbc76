"""The public API: a thin front over the store, ingest and the analyses."""
