"""The parts of other libraries that are provisional, or that much depends on. Run these before raising a bound."""

import asyncio
import ctypes
import inspect
import json
import re
from pathlib import Path

import pytest
from mcp import ClientSession
from mcp.shared.dispatcher import Dispatcher
from py_mini_racer import _dll

from callsheet_connectors.mcp.transports.base import DuplexTransport, Transport
from callsheet_connectors.mcp.transports.jsonrpc import Inbound
from tests.kit.outside import ROOT

pytestmark = pytest.mark.anyio


@pytest.mark.parametrize("method", ["run", "send_raw_request", "notify"])
def test_a_transport_has_the_signatures_of_the_sdks_dispatcher(method):
    def shape(owner):
        return [(each.name, each.kind) for each in inspect.signature(getattr(owner, method)).parameters.values()]

    assert shape(Transport) == shape(Dispatcher)


async def test_the_sdk_answers_a_servers_requests_through_run():
    sent = asyncio.Queue()

    class InMemory(DuplexTransport):
        kind = "memory"

        async def open(self):
            pass

        async def _send(self, body, headers, attempt):
            sent.put_nowait(json.loads(body))

        async def _release(self):
            pass

    transport = InMemory()
    async with ClientSession(dispatcher=transport), asyncio.timeout(10):
        transport._receive([Inbound(1, "ping", None), Inbound(2, "roots/list", None)])
        answers = {answer["id"]: answer for answer in [await sent.get(), await sent.get()]}
    assert answers[1]["result"] == {} and "error" in answers[2]


def test_mini_racers_c_interface_is_the_one_that_the_isolate_calls():
    number, value = ctypes.c_uint64, _dll.RawValueHandle
    expected = {
        "mr_alloc_string_val": [number, ctypes.c_char_p, number, ctypes.c_uint8],
        "mr_call_function": [number, value, value, value, number],
        "mr_eval": [number, value, number],
        "mr_free_context": [number],
        "mr_free_value": [number, value],
        "mr_get_object_item": [number, value, value],
        "mr_hard_memory_limit_reached": [number],
        "mr_init_context": [ctypes.CFUNCTYPE(None, number, value)],
        "mr_make_js_callback": [number, number],
        "mr_set_hard_memory_limit": [number, ctypes.c_size_t],
    }
    sources = "".join(path.read_text("utf-8") for path in (ROOT / "sandbox").rglob("*.py"))
    assert set(re.findall(r"\.(mr_\w+)\(", sources)) == set(expected)

    library = _dll._build_dll_handle(Path(_dll.__file__).with_name(_dll._get_lib_filename("mini_racer")))
    assert {name: list(getattr(library, name).argtypes) for name in expected} == expected
    layout = [(name, getattr(value._type_, name).offset) for name, _ in value._type_._fields_]
    assert layout == [("value", 0), ("len", 8), ("type", 16)]
    assert "flags" in inspect.signature(_dll.init_mini_racer).parameters
