"""A store of contextual word vectors with a query layer. Start with `sensebase.open`."""

from importlib import import_module
from typing import TYPE_CHECKING

from sensebase.database import Database, open
from sensebase.database.adding import download
from sensebase.database.disambiguation import score
from sensebase.errors import InputError, ModelError, QueryError, SensebaseError, StoreError
from sensebase.ingest.records import Sentence, Token
from sensebase.version import __version__ as __version__

__all__ = [
    "Database",
    "InputError",
    "ModelError",
    "QueryError",
    "Result",
    "SensebaseError",
    "Sentence",
    "StoreError",
    "Token",
    "download",
    "open",
    "score",
]

if TYPE_CHECKING:
    from sensebase.output.result import Result
else:
    # It loads at first use, so that --help and completion do not wait for Arrow.
    def __getattr__(name):
        if name != "Result":
            raise AttributeError(f"module 'sensebase' has no attribute {name!r}")
        return import_module("sensebase.output.result").Result

    def __dir__():
        return __all__
