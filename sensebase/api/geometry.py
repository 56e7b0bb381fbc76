"""The shape of a vector space, in figures and pictures."""

from sensebase.api.base import Base


class Geometry(Base):
    pass
