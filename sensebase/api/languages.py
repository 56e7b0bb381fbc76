"""Comparing translations, and comparing models."""

from sensebase.api.base import Base


class Languages(Base):
    pass
