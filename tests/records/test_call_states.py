"""The table of a call's states."""

import pytest

from callsheet.records.call_states import IllegalMove
from callsheet.records.entry import Entry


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
        entry.move_to(status)
    with pytest.raises(IllegalMove):
        entry.move_to(illegal)
    assert entry.status == ["open", *path][-1]
