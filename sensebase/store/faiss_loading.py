"""Imports FAISS when it is first needed, with matrix products that suit the processor."""

from __future__ import annotations

import importlib
import os
import sys
import threading
from typing import Any

_VARIABLE = "OPENBLAS_CORETYPE"
# For the kernels that NumPy's OpenBLAS chose, the nearest that an older OpenBLAS has.
_OLDER_KERNELS = {
    "Haswell": "Haswell",
    "Zen": "Haswell",
    "SkylakeX": "SkylakeX",
    "Cooperlake": "SkylakeX",
    "SapphireRapids": "SkylakeX",
}
_turn = threading.Lock()


def load_faiss() -> Any:
    """The module.

    Its wheel brings an OpenBLAS of 2021, which takes a processor that it does not know for one of
    2004 and is then five times slower. It reads the variable once, as it loads.
    """
    with _turn:
        is_open = "faiss" not in sys.modules and _VARIABLE not in os.environ
        kernels = _suitable_kernels() if is_open else None
        if kernels:
            os.environ[_VARIABLE] = kernels
        try:
            return importlib.import_module("faiss")
        finally:
            if kernels:
                del os.environ[_VARIABLE]


def _suitable_kernels() -> str | None:
    import numpy  # noqa: F401
    from threadpoolctl import threadpool_info

    chosen = (library.get("architecture") for library in threadpool_info())
    return next((_OLDER_KERNELS[name] for name in chosen if name in _OLDER_KERNELS), None)
