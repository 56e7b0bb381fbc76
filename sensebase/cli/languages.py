"""Comparing translations, and comparing models."""

COMMANDS = ()
