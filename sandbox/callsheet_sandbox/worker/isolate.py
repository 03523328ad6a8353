"""One V8 isolate, through mini-racer's C interface.

The library's Python classes need an event loop thread for each isolate and take several trips to the engine's thread
for each call. Here a round's two calls are queued at once, and nothing waits for either.
"""

import ctypes
import importlib.util
import queue
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

from callsheet_sandbox.worker.host_system import stack_flags

# Only the library's binding is loaded. Its package would bring in asyncio, at 6 MB and 60 ms for each worker.
if (_spec := importlib.util.find_spec("py_mini_racer")) is not None:
    sys.modules.setdefault(_spec.name, importlib.util.module_from_spec(_spec))
from py_mini_racer._dll import MR_CALLBACK, init_mini_racer

_FLAGS = (
    "--single-threaded",
    "--disallow-code-generation-from-strings",
    "--min-semi-space-size=16",  # A program that builds many rows runs about a quarter faster.
    "--no-lazy",  # The library is compiled with its isolate, in advance, and not piece by piece during a run.
    "--no-lazy-feedback-allocation",  # The library's functions learn from the rehearsed calls, from the first one on.
    "--no-enable-lazy-source-positions",  # Or the first call's stack trace would parse the whole library again.
)
_STRING, _FIRST_ERROR = 5, 200
_IGNORED, _AWAITED, _REPORT, _BELL = range(4)
_GUEST_FUNCTIONS = ("connect", "extend", "prepare", "expect", "start", "nameSaved", "keepSaved", "deliver", "report")
_SMALL_BYTES = 65_536
_WAIT_S = 30  # No program's code runs while this process waits.

Handle = Any  # a pointer to the library's value


class Refusal(NamedTuple):
    """An exception from the engine, with its position and stack."""

    text: str


def load_engine() -> ctypes.CDLL:
    return init_mini_racer(flags=(*_FLAGS, *stack_flags()))


class Isolate:
    def __init__(
        self,
        engine: ctypes.CDLL,
        library: bytes,
        memory_mb: int,
        *,
        on_report: Callable[[bytes | None], None],
        on_rest: Callable[[], None],
        on_question: Callable[[str], str],
    ) -> None:
        """The callbacks come on the engine's thread. A report is None if the guest could not make one.

        `on_rest` follows each report, once the round's values have been freed. It may wait for the next round.
        """
        self._engine, self._on_report, self._on_rest, self._on_question = engine, on_report, on_rest, on_question
        self._spent: list[Handle] = []  # These are freed after the report has left, when the host is not waiting.
        self._results: queue.SimpleQueue[Handle] = queue.SimpleQueue()
        self._on_result: Callable[[Handle | Refusal], None] = self._results.put
        self._callback = MR_CALLBACK(self._on_callback)
        self._id = engine.mr_init_context(self._callback)
        engine.mr_set_hard_memory_limit(self._id, memory_mb * 2**20)
        # Python otherwise makes and unmaps a state for that thread in every callback, a fifth of a round's cost.
        self._thread_state = self._on_engine_thread(ctypes.pythonapi.PyGILState_Ensure)
        self._no_arguments = self.evaluate(b"[]")
        guest = self.evaluate(library)
        if isinstance(guest, Refusal):
            raise RuntimeError(guest.text)
        self._functions = {
            name: engine.mr_get_object_item(self._id, guest, self._string(name.encode())) for name in _GUEST_FUNCTIONS
        }
        self._call("connect", engine.mr_make_js_callback(self._id, _BELL), _AWAITED)
        buffer = self._results.get(timeout=_WAIT_S).contents
        self.shared = memoryview((ctypes.c_char * buffer.len).from_address(buffer.value.value_ptr)).cast("B")

    @property
    def is_out_of_memory(self) -> bool:
        return bool(self._engine.mr_hard_memory_limit_reached(self._id))

    def evaluate(self, script: bytes) -> Handle | Refusal:
        """Not from the engine's own thread."""
        self.evaluate_then(script, self._results.put)
        return self._results.get(timeout=_WAIT_S)

    def evaluate_then(self, script: bytes, on_result: Callable[[Handle | Refusal], None]) -> None:
        self._on_result = on_result
        self._engine.mr_eval(self._id, self._string(script), _AWAITED)

    def send(self, name: str, message: bytes) -> None:
        text = self._string(message)
        self._call(name, text, _IGNORED)
        if len(message) > _SMALL_BYTES:
            self._engine.mr_free_value(self._id, text)
        else:
            self._spent.append(text)

    def hand_over(self, name: str, function: Handle) -> None:
        self._call(name, function, _IGNORED)

    def ask_for_report(self) -> None:
        """The engine drains its microtasks between the last call and this one."""
        self._call("report", self._no_arguments, _REPORT)

    def close(self) -> None:
        """Not from the engine's own thread, which ends with the isolate."""
        self._on_engine_thread(lambda: ctypes.pythonapi.PyGILState_Release(self._thread_state))
        self._engine.mr_free_context(self._id)

    def _on_engine_thread(self, work: Callable[[], int]) -> Any:
        self.evaluate_then(b"0", lambda _: self._results.put(work()))
        return self._results.get(timeout=_WAIT_S)

    def _string(self, data: bytes) -> Handle:
        return self._engine.mr_alloc_string_val(self._id, data, len(data), _STRING)

    def _call(self, name: str, this: Handle, callback_id: int) -> None:
        self._engine.mr_call_function(self._id, self._functions[name], this, self._no_arguments, callback_id)

    def _on_callback(self, callback_id: int, value: Handle) -> None:
        if callback_id == _IGNORED:
            self._spent.append(value)
        elif callback_id == _REPORT:
            self._pass_on_report(value)
        elif callback_id == _BELL:
            self._answer()
            self._engine.mr_free_value(self._id, value)
        else:
            is_error = value.contents.type >= _FIRST_ERROR
            self._on_result(Refusal(_bytes_of(value).decode(errors="replace")) if is_error else value)

    def _pass_on_report(self, value: Handle) -> None:
        self._on_report(_bytes_of(value) if value.contents.type == _STRING else None)
        self._spent.append(value)
        while self._spent:
            self._engine.mr_free_value(self._id, self._spent.pop())
        self._on_rest()

    def _answer(self) -> None:
        shared = self.shared
        length = int.from_bytes(shared[:4], "little")
        shared[:4] = bytes(4)
        answer = self._on_question(str(shared[4 : 4 + 2 * length], "utf-16-le", "surrogatepass"))
        data = answer.encode("utf-16-le", "surrogatepass")[: len(shared) - 4]
        shared[: 4 + len(data)] = (len(data) // 2).to_bytes(4, "little") + data


def _bytes_of(value: Handle) -> bytes:
    contents = value.contents
    return ctypes.string_at(contents.value.value_ptr, contents.len)
