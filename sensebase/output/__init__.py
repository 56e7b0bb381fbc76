"""Results as tables, files, notebook cells and plots."""
