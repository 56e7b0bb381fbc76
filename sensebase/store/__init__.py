"""Where the tables live: the log, Parquet files, the DuckDB session and vector search."""
