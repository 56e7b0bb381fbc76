"""The front door: a method for each command, in a file for each area.

A method's signature and docstring are the only definition of its options. The command, its help,
its SQL table function and its reference entry are made from them. A method calls a procedure and
writes what comes back. Procedures are imported on first use, so that help loads no data library.
"""

from sensebase.database.commands import COMMANDS
from sensebase.database.opening import Database, open, sql_library

__all__ = ["COMMANDS", "Database", "open", "sql_library"]
