"""One reader per corpus format, and the detection that chooses among them."""
