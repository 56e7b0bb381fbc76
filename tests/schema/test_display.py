import pytest

from sensebase.schema.passages import whole_words


@pytest.mark.parametrize(
    ("line", "shown"),
    [
        ("…he river [bank] was mud…", "… river [bank] was …"),
        ("… the [bank] was …", "… the [bank] was …"),
        ("Well… the [bank] … closed.", "Well… the [bank] … closed."),
        ("…ver-[bank side]'s ed…", "…ver-[bank side]'s …"),
        ("…a [bank side]s…", "… [bank side]s…"),
        (f"…{'河' * 30} [银行] {'河' * 30}…", f"…{'河' * 30} [银行] {'河' * 30}…"),
    ],
)
def test_a_cut_line_loses_its_broken_words_and_never_its_own(line, shown):
    assert whole_words(line) == shown
