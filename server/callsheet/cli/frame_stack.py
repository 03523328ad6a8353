"""Gives Python's stack of frames one large block, which makes deep calls cheaper.

CPython keeps frames in blocks of 16 KB, and gives a block back to the system as soon as it is empty. Calls that go to
and fro across the end of a block therefore map and unmap memory every time. Building the SDK's models does that up to
ten thousand times, which can be a tenth of the launch.
"""

from collections.abc import Callable

# A frame with this many slots does not fit in 256 KB, so it gets a block of 512 KB. Later frames use the other half.
# Only the pages that they touch become resident.
_SLOTS = 2**15


def call_in_one_block(work: Callable[[], object]) -> None:
    def with_a_large_frame() -> None:
        work()

    with_a_large_frame.__code__ = with_a_large_frame.__code__.replace(co_stacksize=_SLOTS)
    with_a_large_frame()
