"""A store of contextual word vectors with a query layer. Start with `sensebase.open`."""

from importlib import import_module
from typing import TYPE_CHECKING

from sensebase.errors import InputError, ModelError, QueryError, SensebaseError, StoreError

__version__ = "0.1.0"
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

if TYPE_CHECKING:
    from sensebase.api.database import Database, open
    from sensebase.api.datasets import download
    from sensebase.api.senses import score
    from sensebase.schema.result import Result
else:
    # These load at first use, so that --help and completion do not wait for DuckDB and Arrow.
    _HOMES = {
        "Database": "api.database",
        "open": "api.database",
        "download": "api.datasets",
        "score": "api.senses",
        "Result": "schema.result",
    }

    def __getattr__(name):
        if name not in _HOMES:
            raise AttributeError(f"module 'sensebase' has no attribute {name!r}")
        return getattr(import_module(f"sensebase.{_HOMES[name]}"), name)

    def __dir__():
        return __all__
