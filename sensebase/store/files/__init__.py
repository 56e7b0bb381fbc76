"""The store's files on disk: Parquet, mapped vectors and derived tables."""
