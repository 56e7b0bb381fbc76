"""Each analysis as a SQL table function: a macro over an Arrow function that calls the method.

The macro packs its arguments as JSON, so that one may be a name or a list, as in Python. The
function returns a list of rows, which the macro unnests.
"""

import json
from collections.abc import Callable
from functools import cache, partial
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from sensebase.analysis.formulas import FORMULAS
from sensebase.database.commands import COMMANDS, REQUIRED, Command, Parameter, Table
from sensebase.database.lazy_imports import import_on_use
from sensebase.errors import InputError
from sensebase.messages import QUERY_NOTES, WHOLE_TABLE, option
from sensebase.progress import progress_shown
from sensebase.schema.quoting import literal
from sensebase.schema.report import Shapes
from sensebase.store.sql.catalog import sql_type
from sensebase.store.sql.functions import store_functions
from sensebase.store.sql.session import FOR_THE_VIEWS, Function, Library, Session

if TYPE_CHECKING:
    from sensebase.analysis.neighbors import named_mapping
    from sensebase.analysis.sense_space.functions import define_same_sense, define_sense_space
else:
    import_on_use(__name__)

# Null cannot stand for an option that is left out. It may come from a row of another table, and
# the figure for the whole store would then pass for that row's.
_NOT_GIVEN = "(default)"


def library(database_at: Callable[[Session], object]) -> Library:
    """All that SQL can call. `database_at` gives a `Database` that sees only a session's commit."""
    tables = {
        table.name: partial(_define, command, table, database_at)
        for command in COMMANDS.values()
        for table in command.tables
    }
    of_senses = {"same_sense": define_same_sense, "sense_space": define_sense_space}
    return {
        FOR_THE_VIEWS: partial(store_functions, named_mapping),
        **FORMULAS,
        **of_senses,
        **tables,
    }


def _define(
    command: Command, table: Table, database_at: Callable[[Session], object], session: Session
) -> list[Function]:
    declared, parameters = table.columns(), command.sql_parameters(table)
    shapes = declared if isinstance(declared, Shapes) else Shapes("", {None: declared})
    # A function has one type, so it has a field for each shape, and fills just one of them.
    kind = pa.struct((str(key), pa.list_(pa.struct(s))) for key, s in shapes.columns.items())

    def rows(packed: str) -> pa.Array:
        given = {name: value for name, value in json.loads(packed).items() if value != _NOT_GIVEN}
        # As elsewhere in SQL, a null subject has no rows.
        if any(_is_subject(table, p) and given.get(p.name, "") is None for p in parameters):
            return pa.nulls(1, kind)
        for parameter in parameters:
            _check(table, parameter, given.get(parameter.name, _NOT_GIVEN))
        with progress_shown(False):
            result = command.function(database_at(session), **given)
        for note in result.notes:
            # A query gets every column, so advice on where to find them does not apply.
            if WHOLE_TABLE not in note.quoted:
                QUERY_NOTES.info(note)
        key = given.get(shapes.option) if given.get(shapes.option) in shapes.columns else None
        structs = result.table.cast(shapes.columns[key]).to_struct_array().combine_chunks()
        listed = pa.ListArray.from_arrays([0, len(structs)], structs)
        lists = [listed if field.name == str(key) else pa.nulls(1, field.type) for field in kind]
        return pa.StructArray.from_arrays(lists, fields=list(kind))

    def each_call(arguments: pa.ChunkedArray) -> pa.Array:
        return pa.concat_arrays(list(map(cache(rows), arguments.to_pylist())))

    macro = _macro(table, parameters, shapes)
    return [Function(f"_{table.name}", each_call, ["JSON"], sql_type(kind), macro, is_costly=True)]


def _macro(table: Table, parameters: list[Parameter], shapes: Shapes) -> str:
    in_sql = {p.name: '"condition"' if p.name == "where" else f'"{p.name}"' for p in parameters}
    signature = ", ".join(
        in_sql[p.name] + ("" if _is_subject(table, p) else f" := '{_NOT_GIVEN}'")
        for p in parameters
    )
    packed = ", ".join(f"{literal(name)}: {spelling}" for name, spelling in in_sql.items())
    shape = "'None'"
    for key in filter(None, shapes.columns):
        shape = f"if({in_sql[shapes.option]}::VARCHAR = '{key}', '{key}', {shape})"
    return (
        f"CREATE MACRO {table.name}({signature}) AS TABLE SELECT"
        f" unnest(struct_extract(_{table.name}(to_json({{{packed}}})), {shape}), max_depth := 2)"
    )


def _is_required(table: Table, parameter: Parameter) -> bool:
    return parameter.default is REQUIRED or parameter.name == table.needs


def _is_subject(table: Table, parameter: Parameter) -> bool:
    """Whether it is given by its place, as the word in `induce('bank')` is."""
    return parameter.is_positional and _is_required(table, parameter)


def _check(table: Table, parameter: Parameter, value: Any) -> None:
    named = option(parameter.name)
    # JSON has no tuples, and writes a whole float as an integer.
    types = parameter.types | ({int} if float in parameter.types else set())
    item_types = {list if kind is tuple else kind for kind in parameter.item_types}
    is_list = isinstance(value, list) and value and {*map(type, value)} <= item_types
    if value == _NOT_GIVEN:
        if _is_required(table, parameter):
            raise InputError(f"{table.name} needs {named}.")
    elif value is None:
        raise InputError(f"{table.name} was given null for {named}. Leave it out, or such rows.")
    elif type(value) not in types and not is_list:
        raise InputError(f"{table.name} cannot use {option(parameter.name, value)}.")
