"""The checker's server as a stdio process. It only carries lines to and from the checker's port."""

import contextlib
import os
import socket
import sys
import threading


def _carry_input(connection: socket.socket) -> None:
    with contextlib.suppress(OSError):
        while data := os.read(0, 65_536):
            connection.sendall(data)
    os._exit(0)


def main() -> None:
    connection = socket.create_connection(("127.0.0.1", int(sys.argv[1])))
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    threading.Thread(target=_carry_input, args=[connection], daemon=True).start()
    with contextlib.suppress(OSError):
        while data := connection.recv(65_536):
            sys.stdout.buffer.write(data)
            sys.stdout.buffer.flush()
    os._exit(1)


if __name__ == "__main__":
    main()
