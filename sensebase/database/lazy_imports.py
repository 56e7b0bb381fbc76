"""Imports that wait until they are used, so that help loads no data library.

    if TYPE_CHECKING:
        from sensebase.store.log.history import history
    else:
        import_on_use(__name__)

Editors and type checkers follow such an import as usual. At run time its name is a stand-in, which
can be called or asked for an attribute. So read a constant through its module: `tables.COLUMNS`.
"""

import ast
import inspect
import sys
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class _StandIn:
    _module: str
    _name: str

    def _imported(self) -> Any:
        return getattr(__import__(self._module, fromlist=[self._name]), self._name)

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self._imported()(*arguments, **keywords)

    def __getattr__(self, name: str) -> Any:
        # Tools such as pickle and inspect probe for private names, which must import nothing.
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._imported(), name)


def import_on_use(module_name: str) -> None:
    """Give a module a stand-in for each name that it imports under `if TYPE_CHECKING`."""
    module = sys.modules[module_name]
    block = inspect.getsource(module).partition("\nif TYPE_CHECKING:")[2].partition("\nelse:")[0]
    for statement in ast.parse(inspect.cleandoc(block)).body:
        if isinstance(statement, ast.ImportFrom) and statement.module:
            for alias in statement.names:
                setattr(module, alias.asname or alias.name, _StandIn(statement.module, alias.name))
