"""Rows as a LaTeX table for the booktabs package."""

import re
from collections.abc import Iterable

import pyarrow as pa

from sensebase.messages import printable
from sensebase.output.tables import format_columns, is_number

_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        # At the start of a row, these would be read as options of the line break before it.
        "[": "{[}",
        "*": "{*}",
    }
)


def to_latex(table: pa.Table, comments: Iterable[str]) -> str:
    """A `tabular`. The columns X_low and X_high become an interval in the cells of X."""
    columns, alignments = {}, {}
    for field, cells in zip(table.schema, format_columns(table), strict=True):
        escaped = [cell.translate(_ESCAPES) for cell in cells]
        columns[field.name] = [re.sub(r"^-(?=\d)", "$-$", cell) for cell in escaped]
        alignments[field.name] = "r" if is_number(field.type) else "l"
    for name in table.column_names:
        if {name, f"{name}_low", f"{name}_high"} <= set(columns):
            bounds = columns.pop(f"{name}_low"), columns.pop(f"{name}_high")
            columns[name] = [
                rf"{value} {{\scriptsize[{low}, {high}]}}" if low else value
                for value, low, high in zip(columns[name], *bounds, strict=True)
            ]
    header = [printable(name).translate(_ESCAPES) for name in columns]
    lines = [
        *(f"% {printable(comment)}" for comment in comments),
        rf"\begin{{tabular}}{{{''.join(alignments[name] for name in columns)}}}",
        r"\toprule",
        " & ".join(header) + r" \\",
        r"\midrule",
        *(" & ".join(row) + r" \\" for row in zip(*columns.values(), strict=True)),
        r"\bottomrule",
        r"\end{tabular}",
    ]
    return "\n".join(lines) + "\n"
