"""The shape of a vector space, in figures and pictures."""

COMMANDS = ()
