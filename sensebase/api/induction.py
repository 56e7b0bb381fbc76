"""Senses without an inventory: clusters, labels, and change between groups."""

from sensebase.api.base import Base


class Induction(Base):
    pass
