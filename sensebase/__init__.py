"""A store of contextual word vectors with a query layer. Start with `sensebase.open`."""

from sensebase.api.database import Database, open
from sensebase.api.datasets import download
from sensebase.api.senses import score
from sensebase.schema.errors import InputError, ModelError, QueryError, SensebaseError, StoreError
from sensebase.schema.result import Result

__all__ = [
    "Database",
    "InputError",
    "ModelError",
    "QueryError",
    "Result",
    "SensebaseError",
    "StoreError",
    "download",
    "open",
    "score",
]
