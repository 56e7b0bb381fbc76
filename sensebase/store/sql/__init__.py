"""DuckDB over one version of the store: its views, functions and selections."""
