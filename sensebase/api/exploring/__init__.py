"""What the explorer asks of a store, as plain data. None of it is public, or commits."""
