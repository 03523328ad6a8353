"""Ports for processes that must be told theirs before they listen, and that may be restarted on the same one."""

import contextlib
import secrets
import socket
from collections import deque

# Linux, macOS and Windows hand out none of these by themselves, to a listener on port 0 or to an outgoing connection.
_PORTS = range(20_000, 32_000)
_MAX_CLAIMS = 64
_MAX_TRIES = 1_000

_claims = deque[socket.socket]()


def unused_port() -> int:
    """It holds the UDP port of that number, so that no other caller, in whichever process, is given the same."""
    for _ in range(_MAX_TRIES):
        address = ("127.0.0.1", secrets.choice(_PORTS))
        with contextlib.suppress(OSError), contextlib.ExitStack() as unless_free:
            claim = unless_free.enter_context(socket.socket(type=socket.SOCK_DGRAM))
            claim.bind(address)
            socket.create_server(address).close()
            unless_free.pop_all()
            _claims.append(claim)
            if len(_claims) > _MAX_CLAIMS:
                _claims.popleft().close()
            return address[1]
    raise OSError(f"No port from {_PORTS.start} to {_PORTS.stop} is free on 127.0.0.1.")
