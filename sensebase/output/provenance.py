"""What made a result, to be kept with it in a file."""

from collections.abc import Iterable
from typing import Any

from sensebase.messages import Call, current_call, in_python
from sensebase.schema.layers import Mix
from sensebase.store.log.state import State
from sensebase.version import __version__

Provenance = dict[str, Any]

# The files that a call writes do not bear on its rows, and the texts to tag may be a whole corpus.
_LEFT_OUT = ("out", "plot", "key_out", "texts")


def provenance(state: State, models: Iterable[str]) -> Provenance | None:
    """That of the call which is being made, if the user made one."""
    if (made := current_call.get()) is None:
        return None
    arguments = {name: value for name, value in made.arguments.items() if name not in _LEFT_OUT}
    # A tree of shared sub-words may name a tokenizer that is not in the store.
    stored = [name for name in models if name in state.models or Mix.named(name)]
    return {
        "call": in_python(Call(made.method, arguments)),
        "seed": int(arguments.get("seed", 0)),
        "fingerprints": {name: state.models[name].fingerprint for name in stored},
        "commit": state.version,
        "version": __version__,
    }
