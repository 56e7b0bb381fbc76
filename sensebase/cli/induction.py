"""Senses without an inventory: clusters, labels, and change between groups."""

COMMANDS = ()
