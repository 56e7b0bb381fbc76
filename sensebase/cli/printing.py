"""How commands print: results on stdout, and everything else on stderr.

Arrow loads only once there are rows, so that `--help` does not wait for it.
"""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from sensebase.cli.messages import say
from sensebase.cli.options import Style

if TYPE_CHECKING:
    import pyarrow as pa

    from sensebase.schema.result import Result

__all__ = ["say", "show", "show_rows"]


def show(
    result: Result,
    style: Style,
    out: Path | None,
    *,
    show_sql: bool = False,
    plot: Path | None = None,
) -> None:
    """`plot` is the file that the result was also drawn in."""
    from sensebase.cli.tables import print_result

    print_result(result, style, out, show_sql=show_sql)
    if plot is not None:
        say(f"Wrote {plot}.")


def show_rows(rows: pa.RecordBatchReader, style: Style, out: Path | None) -> None:
    """Stream rows, however many there are."""
    from sensebase.cli.tables import print_rows

    print_rows(rows, style, out)
