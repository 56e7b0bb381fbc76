import pickle
from importlib import import_module
from pathlib import Path

import duckdb

import sensebase.database
from sensebase.database.lazy_imports import _StandIn
from sensebase.schema.report import Shapes
from sensebase.store.sql.catalog import sql_type


def test_every_import_that_waits_can_be_made():
    for path in Path(sensebase.database.__file__).parent.glob("[!_]*.py"):
        for value in vars(import_module(f"sensebase.database.{path.stem}")).values():
            if isinstance(value, _StandIn):
                assert pickle.loads(pickle.dumps(value))._imported() is not None


def test_every_table_knows_its_columns_and_their_sql_types():
    for command in sensebase.database.COMMANDS.values():
        for declared in (table.columns() for table in command.tables):
            for schema in declared.columns.values() if isinstance(declared, Shapes) else [declared]:
                expected = duckdb.from_arrow(schema.empty_table()).types
                assert [duckdb.sqltype(sql_type(field.type)) for field in schema] == expected
