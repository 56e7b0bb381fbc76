from sensebase.messages import Option, option
from sensebase.schema.report import said_once
from sensebase.store.log.entries import Space


def test_notes_that_differ_only_in_their_model_or_layer_become_one():
    spaces = [Space("bert", layer) for layer in (0, 9, 10, 11)] + [Space("gpt2", 3)]
    notes = [f"Rows are constant at {space}. Try {option('pool', 'mean')}." for space in spaces]
    first, joined = said_once(["First.", *notes, "First."])
    assert first == "First."
    assert joined == "Rows are constant at bert, layers 0,9-11 and gpt2, layer 3. Try pool='mean'."
    assert Option("pool", "mean") in joined.parts


def test_notes_with_other_facts_stay_apart():
    notes = (
        "3 uses lack a vector from m, layer 1.",
        "4 uses lack a vector from m, layer 2.",
        "m, layer 1 is tested against m, layer 2.",
        "m, layer 3 is tested against m, layer 2.",
    )
    assert said_once(notes) == notes
