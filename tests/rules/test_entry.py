"""The table of a call's states."""

import pytest

from callsheet.rules.entry import Entry, IllegalMove


@pytest.mark.parametrize(
    ("path", "illegal"),
    [
        ([], "applied"),
        (["waiting"], "sending"),
        (["sending", "applied"], "open"),
        (["sending", "unknown"], "sending"),
        (["refused"], "sending"),
    ],
)
def test_an_illegal_move_raises_and_changes_nothing(path, illegal):
    entry = Entry(0, "s.write", "", 0)
    for status in path:
        entry = entry.changed(status=status)
    with pytest.raises(IllegalMove):
        entry.changed(status=illegal)
    assert entry.status == ["open", *path][-1]


def test_an_entry_cannot_be_assigned_to():
    with pytest.raises(AttributeError):
        Entry(0, "s.write", "", 0).status = "applied"
