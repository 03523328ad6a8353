"""The soak's clients that behave badly."""

import json
import socket
import time
from typing import Any

from benchmarks.soak_config import DRIFTER
from tests.kit.clients import WebClient

_PIECE_BYTES = 65_536
_PAUSE_S = 0.05


def new_drifter(port: int) -> WebClient:
    """It has a new session, which nobody will close."""
    client: WebClient = WebClient(port, DRIFTER).handshake()
    return client


class SlowReader(WebClient):
    """It has another client's session, and takes each answer a piece at a time."""

    def __init__(self, client: WebClient) -> None:
        super().__init__(client.port)
        self.headers, self.ids = client.headers, client.ids

    def reply_to(self, number: int) -> Any:
        try:
            self.open[number].sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _PIECE_BYTES)
            response, body = self.open[number].getresponse(), b""
            while piece := response.read(_PIECE_BYTES):
                body += piece
                time.sleep(_PAUSE_S)
        finally:
            self.hang_up(number)
        if "json" in response.getheader("content-type"):
            return json.loads(body)
        return self._pick((line[5:] for line in body.splitlines() if line.startswith(b"data: {")), number)
