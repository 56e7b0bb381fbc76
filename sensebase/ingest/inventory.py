"""Storing a dictionary of senses."""

from __future__ import annotations

import pyarrow as pa

from sensebase.ingest.records import Inventory
from sensebase.schema.errors import InputError
from sensebase.schema.tables import FORMS, SENSES
from sensebase.store.entries import Change, DataFile, Partition
from sensebase.store.files import read_file, write_file
from sensebase.store.log import Log
from sensebase.store.removal import inventory_files
from sensebase.store.state import State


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
                f"The store has another inventory named {name}. Give --replace to put this one "
                "in its place, or another --name to keep both."
            )
        written[:] = written or [
            write_file(log.root, Partition(table, name=name), rows)
            for table, rows in tables.items()
        ]
        return Change("inventory", written, old)

    log.create()
    log.commit(decide)
    return written
