"""Tables in any format: their rows, the roles of their columns, and their sentences."""
