import pickle
from importlib import import_module
from pathlib import Path

import sensebase.database
from sensebase.database.lazy_imports import _StandIn


def test_every_import_that_waits_can_be_made():
    for path in Path(sensebase.database.__file__).parent.glob("[!_]*.py"):
        for value in vars(import_module(f"sensebase.database.{path.stem}")).values():
            if isinstance(value, _StandIn):
                assert pickle.loads(pickle.dumps(value))._imported() is not None


def test_every_table_knows_its_columns():
    for command in sensebase.database.COMMANDS.values():
        assert all(table.columns() for table in command.tables)
