import contextlib

import pytest

from callsheet.rules import surprises
from tests.kit.board import Board


@pytest.fixture(autouse=True)
def second_reads_come_at_once(monkeypatch):
    monkeypatch.setattr(surprises, "SHOWS_WITHIN_S", 0)


@pytest.fixture
def open_board(stage, open_agent):
    """Gives a board, and an agent that has it as the connector `b`."""
    with contextlib.ExitStack() as boards:

        def opened(face="rest", cards=3, entry=None, settings=None, **quirks):
            board = boards.enter_context(Board(stage, face, cards, **quirks))
            return board, open_agent({"b": board.entry | (entry or {})}, **(settings or {}))

        yield opened
