"""Start-up costs that a process of its own can spare, which are much of a quick command's time."""

import gc
import sys

import pyarrow as pa


class _NoPandas:
    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name)


def trim_start_up() -> None:
    # What the imports made lives to the end, so the collector need not keep walking it.
    gc.freeze()
    # pyarrow imports pandas, if installed, for its first array. Let it look once and find nothing.
    # Whatever needs pandas later can still import it.
    finder = _NoPandas()
    sys.meta_path.insert(0, finder)
    try:
        pa.array([])
    finally:
        sys.meta_path.remove(finder)
