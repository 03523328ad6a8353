"""Orders for a `downstream.py` on HTTP, given from outside any gateway."""

import json

from tests.kit.clients import WebClient

LIMITED = {"status": 429, "headers": {"retry-after": "0"}}


def arm(server, after=0, **orders):
    """Make the read or write that comes after this many others misbehave."""
    WebClient(server.port).handshake().call("arm", after=after, **orders)


def answer_with(server, value, after=0):
    arm(server, after, result={"content": [{"type": "text", "text": json.dumps(value)}]})


def release(server):
    WebClient(server.port).handshake().call("release")


def numbers(server):
    return [args.get("n") for args in server.written]


def calls_to(server, tool):
    return sum(event["tool"] == tool for event in server.events("called"))
