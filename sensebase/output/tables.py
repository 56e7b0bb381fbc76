"""Tables as people read them. Stored text is never taken for markup or control codes."""

import io

import duckdb
import pyarrow as pa
from rich import box
from rich.cells import cell_len
from rich.console import Console, Group, JustifyMethod, RenderableType
from rich.table import Table
from rich.text import Text

from sensebase.messages import printable

_LIST_PREVIEW = 4
_GAP = 2
# Text of several words can wrap, but not usefully into less than this.
_NARROWEST_PROSE = 18


def format_columns(table: pa.Table) -> list[list[str]]:
    """Each column's cells, with as many decimals as suit its largest number."""
    columns = []
    for column in table.columns:
        if pa.types.is_interval(column.type):
            with duckdb.connect() as connection:
                intervals = connection.from_arrow(pa.table({"span": column}))
                column = intervals.project("span::VARCHAR").to_arrow_table()[0]
        values = column.to_pylist()
        largest = max((abs(value) for value in values if isinstance(value, float)), default=1)
        style = ".2f" if largest >= 10 else ".2e" if 0 < largest < 0.001 else ".3f"
        columns.append([_format_cell(value, style) for value in values])
    return columns


def _format_cell(value: object, style: str = ".3f") -> str:
    if value is None:
        return ""
    if isinstance(value, float):
        shown = format(value, style)
        # A small number beside large ones must not pass for zero.
        return format(value, ".3g") if value and not float(shown) else shown
    if isinstance(value, tuple):
        return "=".join(map(_format_cell, value))
    if isinstance(value, list):
        is_vector = len(value) > _LIST_PREVIEW and isinstance(value[0], float)
        items = [_format_cell(item) for item in (value[:_LIST_PREVIEW] if is_vector else value)]
        return "[" + ", ".join(items) + (f", … {len(value)} values]" if is_vector else "]")
    return printable(str(value))


def is_number(kind: pa.DataType) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind))


def query_plan(table: pa.Table) -> str | None:
    """The drawing that `EXPLAIN` gives, whose lines must stay lines. None for any other table."""
    if table.column_names != ["explain_key", "explain_value"]:
        return None
    return "\n".join(map(printable, "\n".join(map(str, table[1].to_pylist())).split("\n")))


def layout(table: pa.Table, width: int) -> RenderableType:
    """The first that fits `width`: grids, grids with estimates apart, or a block for each row."""
    if plan := query_plan(table):
        return Text(plan, no_wrap=True, overflow="ignore")
    if whole := _grids(table, width):
        return whole
    names = table.column_names
    estimates = [name for name in names if name.endswith(("_low", "_high", "_diff", "_p"))]
    if estimates and len(table) > 1 and len(set(names)) == len(names):
        keys = [f.name for f in table.schema if f.type == pa.string() or f.name == "layer"]
        measures = [name for name in names if f"{name}_low" in names]
        scores = _grids(table.drop_columns(estimates), width)
        apart = _grids(table.select([*keys, *measures, *estimates]), width)
        if scores and apart:
            return Group(scores, Text(), apart)
    return _blocks(table)


def _grids(table: pa.Table, width: int) -> RenderableType | None:
    """One grid, or else one for each model. A baseline's rows have no model."""
    if (grid := _grid(table, width)) or table.column_names.count("model") != 1:
        return grid
    parts: list[RenderableType | None] = []
    for model in table["model"].unique().to_pylist():
        rows = table.filter([name == model for name in table["model"].to_pylist()])
        title = Text(("\n" if parts else "") + printable(str(model or "No model")), "bold")
        parts += [title, _grid(rows.drop_columns("model"), width)]
    return None if None in parts else Group(*filter(None, parts))


def _grid(table: pa.Table, width: int) -> RenderableType | None:
    """None if it cannot fit without cutting a word or number."""
    grid = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, _GAP - 1, 0, 0))
    columns, needed = format_columns(table), -_GAP
    for field, cells in zip(table.schema, columns, strict=True):
        name, is_prose = printable(field.name), any(" " in cell for cell in cells)
        widest = max(map(cell_len, [name, *cells]))
        needed += _GAP + (
            min(widest, max(cell_len(name), _NARROWEST_PROSE)) if is_prose else widest
        )
        justify: JustifyMethod = "right" if is_number(field.type) else "left"
        grid.add_column(Text(name), justify=justify, no_wrap=not is_prose, overflow="fold")
    if needed > width and len(table):
        return None
    for row in zip(*columns, strict=True):
        grid.add_row(*map(Text, row))
    return grid


def _blocks(table: pa.Table) -> RenderableType:
    blocks = Table.grid(padding=(0, _GAP))
    blocks.add_column(style="bold", no_wrap=True)
    blocks.add_column(overflow="fold")
    for number, row in enumerate(zip(*format_columns(table), strict=True)):
        if number:
            blocks.add_row()
        for name, cell in zip(table.column_names, row, strict=True):
            blocks.add_row(Text(printable(name)), Text(cell))
    return blocks


def to_text(table: pa.Table, width: int = 120) -> str:
    buffer = io.StringIO()
    Console(file=buffer, width=width, force_jupyter=False, force_terminal=False).print(
        layout(table, width)
    )
    return "\n".join(line.rstrip() for line in buffer.getvalue().splitlines())
