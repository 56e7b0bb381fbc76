"""What a command may do, and a library may not: tune and quieten the whole process."""

import gc
import io
import logging
import sys
from importlib import import_module


class _NoPandas:
    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name)


def own_the_process() -> None:
    # Libraries' warnings are for those who call them. PYTHONWARNINGS=default shows them.
    if not sys.warnoptions and logging.lastResort:
        logging.captureWarnings(True)
        logging.lastResort.setLevel(logging.ERROR)
    # Text is in any script, and a pipe's default encoding may be a local one, as on Windows.
    if isinstance(sys.stdout, io.TextIOWrapper) and not sys.stdout.isatty():
        sys.stdout.reconfigure(encoding="utf-8")
    # What the imports make lives to the end, so the collector need not keep walking it.
    gc.disable()
    import_module("sensebase.api.database")
    gc.freeze()
    gc.enable()
    # pyarrow imports pandas, if installed, for its first array. Let it look once and find nothing.
    # Whatever needs pandas later can still import it.
    finder = _NoPandas()
    sys.meta_path.insert(0, finder)
    try:
        import_module("pyarrow").array([])
    finally:
        sys.meta_path.remove(finder)
