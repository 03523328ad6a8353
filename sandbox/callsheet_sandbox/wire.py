"""The frames between the host and a worker: a length, a kind, and a body. Both sides import this and little else."""

import struct
from enum import IntEnum

HEADER = struct.Struct("!IB")
NUMBER = struct.Struct("!i")  # a forked worker's id, or its exit code
SEPARATOR = b"\x1e"  # between the parts of a body; JSON text cannot contain it
MALFORMED = (ValueError, TypeError, LookupError, RecursionError)  # what reading a bad frame can raise


class Kind(IntEnum):
    SETUP = 1  # limits; once
    NAMES = 2
    START = 3  # head, inputs, code
    DELIVER = 4  # head, then each answer; every part ends in a separator
    RESET = 5  # drop the isolate and make the next

    READY = 6  # from the worker, as are the rest: its protections, and how much it has grown
    REPORT = 7  # head, each request's arguments, and any returned value
    LOG = 8
    DROPPED = 9  # how many lines did not fit, at least
    PULSE = 10

    LOAD = 11  # from the host, between rounds: a saved program's address, then its code


def frame(kind: Kind, body: bytes = b"") -> bytes:
    return HEADER.pack(len(body), kind) + body


def allowance_mb(memory_mb: int) -> int:
    """How far a worker may grow: a full heap, the collector's room to work, and the frames that pass through."""
    return memory_mb * 3 // 2 + 64
