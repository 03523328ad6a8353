"""What the worker must know of the system that it runs on."""

import ctypes
import sys

if sys.platform != "win32":
    import resource

_V8_STACK_KB = 984  # V8's own limit, which takes a stack of a megabyte for granted
_V8_STACK_SHARE = 0.78  # The rest is for the engine's own frames, and for Python's when the guest calls out.


def stack_flags() -> tuple[str, ...]:
    """On macOS a new thread has 512 KB, and endless recursion would crash V8 before it could throw a RangeError."""
    if sys.platform == "win32":  # A thread there has as much as python.exe asks for, which is 2 MB or more.
        return ()
    system, attributes, size = ctypes.CDLL(None), (ctypes.c_uint64 * 32)(), ctypes.c_size_t()
    system.pthread_attr_init(attributes)
    system.pthread_attr_getstacksize(attributes, ctypes.byref(size))
    system.pthread_attr_destroy(attributes)
    allowed_kb = int(size.value / 1024 * _V8_STACK_SHARE)
    return (f"--stack-size={allowed_kb}",) if 0 < allowed_kb < _V8_STACK_KB else ()


def peak_mb() -> float:
    """The most memory that this process has had resident."""
    if sys.platform == "win32":
        # PROCESS_MEMORY_COUNTERS is two 32-bit fields and then eight sizes, of which the peak is the first.
        counters, this_process = (ctypes.c_uint64 * 9)(), ctypes.c_void_p(-1)
        ctypes.windll.kernel32.K32GetProcessMemoryInfo(this_process, counters, ctypes.sizeof(counters))
        peak_bytes = int(counters[1])
    else:
        peak_bytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 2**10)
    return peak_bytes / 2**20
