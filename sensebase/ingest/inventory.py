"""Storing a dictionary of senses."""

from __future__ import annotations

import pyarrow as pa

from sensebase.errors import InputError
from sensebase.ingest.records import Inventory
from sensebase.messages import option
from sensebase.schema.tables import FORMS, SENSES
from sensebase.store.files.parquet import read_file, write_file
from sensebase.store.log.commits import Log
from sensebase.store.log.entries import Change, DataFile, Partition
from sensebase.store.log.state import State
from sensebase.store.maintenance.removal import inventory_files


def add_inventory(log: Log, name: str, inventory: Inventory, *, replace: bool) -> list[DataFile]:
    """Returns the files added: none if the store has this very inventory under that name."""
    senses = {field: [getattr(s, field) for s in inventory.senses] for field in SENSES.names[1:]}
    tables = {"senses": pa.table({"inventory": [name] * len(inventory.senses)} | senses, SENSES)}
    if inventory.forms:
        columns = zip(*((name, *form) for form in inventory.forms), strict=True)
        tables["forms"] = pa.table(list(columns), schema=FORMS)
    written: list[DataFile] = []

    def decide(state: State) -> Change | None:
        old = inventory_files(state, name)
        if {file.partition.table: read_file(log.root, file) for file in old} == tables:
            written.clear()
            return None
        if old and not replace:
            raise InputError(
                f"The store has another inventory named {name}. Give {option('replace', True)} to "
                f"put this one in its place, or another {option('name')} to keep both."
            )
        written[:] = written or [
            write_file(log.root, Partition(table, name=name), rows)
            for table, rows in tables.items()
        ]
        return Change("inventory", written, old)

    log.create()
    log.commit(decide)
    return written
