"""Takes from the worker all that a program could use if it broke out of V8. Linux only.

Each step returns None, or the reason that the kernel gave for refusing it.
"""

import ctypes
import errno
import mmap
import os
import platform
import struct
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

_PR_SET_PDEATHSIG, _PR_SET_NO_NEW_PRIVS = 1, 38
_LANDLOCK_CREATE, _LANDLOCK_RESTRICT = 444, 446
_FILE_RIGHTS_BY_ABI = {1: 13, 2: 14, 3: 15, 4: 15}  # 16 from the fifth on
_CLONE_THREAD = 0x10000

_LOAD, _IF_EQUAL, _IF_ANY_BIT, _RETURN = 0x20, 0x15, 0x45, 0x06
_NUMBER, _ARCHITECTURE, _FIRST_ARGUMENT = 0, 4, 16
_ALLOW, _ERRNO, _KILL = 0x7FFF0000, 0x00050000, 0x80000000
_MACHINES = {"x86_64": (0, 0xC000003E), "aarch64": (1, 0xC00000B7)}

# Each call's number on x86-64 and on ARM64.
_SECCOMP, _CLONE, _CLONE3, _TGKILL = (317, 277), (56, 220), (435, 435), (234, 131)
_ALLOWED = {
    "futex": (202, 98),
    "read": (0, 63),
    "write": (1, 64),
    "writev": (20, 66),
    "close": (3, 57),
    "mmap": (9, 222),
    "mprotect": (10, 226),
    "munmap": (11, 215),
    "mremap": (25, 216),
    "madvise": (28, 233),
    "brk": (12, 214),
    "pkey_mprotect": (329, 288),
    "rt_sigaction": (13, 134),
    "rt_sigprocmask": (14, 135),
    "rt_sigreturn": (15, 139),
    "sigaltstack": (131, 132),
    "restart_syscall": (219, 128),
    "sched_yield": (24, 124),
    "sched_getaffinity": (204, 123),
    "nanosleep": (35, 101),
    "clock_nanosleep": (230, 115),
    "clock_gettime": (228, 113),
    "clock_getres": (229, 114),
    "gettimeofday": (96, 169),
    "getpid": (39, 172),
    "gettid": (186, 178),
    "getrusage": (98, 165),
    "getrandom": (318, 278),
    "set_robust_list": (273, 99),
    "rseq": (334, 293),
    "exit": (60, 93),
    "exit_group": (231, 94),
}


def forbid_core_dumps() -> None:
    """A dump would put a program's data on disk, and take seconds to write."""
    if sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


def die_with_parent() -> str | None:
    """The worker notices a lost host by itself too, but not in the middle of parsing a very large program."""
    return _attempt(lambda: _prctl(_PR_SET_PDEATHSIG, 9))


def data_bytes() -> int:
    """What the kernel's limit on memory counts, or 0 where that cannot be read."""
    with suppress(OSError):
        return int(Path("/proc/self/statm").read_bytes().split()[5]) * mmap.PAGESIZE
    return 0


def limit_memory(resting_bytes: int, allowance_mb: int) -> str | None:
    """`resting_bytes` is `data_bytes` with one isolate alive. This catches what the heap limit misses: typed arrays."""

    def apply() -> None:
        if not resting_bytes:
            raise ValueError("/proc cannot be read")
        if sys.platform == "linux":
            import resource

            limit = resting_bytes + allowance_mb * 2**20
            resource.setrlimit(resource.RLIMIT_DATA, (limit, limit))

    return _attempt(apply)


def deny_files() -> str | None:
    """Call it while the process has one thread: Landlock binds only the caller and its later threads."""

    def apply() -> None:
        abi = _syscall(_LANDLOCK_CREATE, None, 0, 1)
        # Every right that this kernel knows is handled, and no rule grants any.
        handled = [2 ** _FILE_RIGHTS_BY_ABI.get(abi, 16) - 1, *[3] * (abi >= 4), *[3] * (abi >= 6)]  # TCP; signals
        ruleset = _syscall(_LANDLOCK_CREATE, struct.pack(f"{len(handled)}Q", *handled), 8 * len(handled), 0)
        _prctl(_PR_SET_NO_NEW_PRIVS, 1)
        _syscall(_LANDLOCK_RESTRICT, ruleset, 0)
        os.close(ruleset)

    return _attempt(apply)


def deny_system_calls() -> str | None:
    def apply() -> None:
        if platform.machine() not in _MACHINES or sys.maxsize < 2**32:
            raise OSError(0, f"no filter is written for {platform.machine()}")
        column, architecture = _MACHINES[platform.machine()]
        steps = _filter(column, architecture)
        code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
        _prctl(_PR_SET_NO_NEW_PRIVS, 1)
        _syscall(_SECCOMP[column], 1, 1, struct.pack("HP", len(steps), ctypes.addressof(code)))  # on all threads

    return _attempt(apply)


def _filter(column: int, architecture: int) -> list[tuple[int, int, int, int]]:
    allow, deny = (_RETURN, 0, 0, _ALLOW), (_RETURN, 0, 0, _ERRNO | errno.EPERM)
    steps = [(_LOAD, 0, 0, _ARCHITECTURE), (_IF_EQUAL, 1, 0, architecture), (_RETURN, 0, 0, _KILL)]
    steps.append((_LOAD, 0, 0, _NUMBER))
    for numbers in _ALLOWED.values():
        steps += [(_IF_EQUAL, 0, 1, numbers[column]), allow]
    # A filter cannot see the flags of clone3. Told that it does not exist, the C library falls back on clone.
    steps += [(_IF_EQUAL, 0, 1, _CLONE3[column]), (_RETURN, 0, 0, _ERRNO | errno.ENOSYS)]
    for numbers, test, operand in ((_CLONE, _IF_ANY_BIT, _CLONE_THREAD), (_TGKILL, _IF_EQUAL, os.getpid())):
        steps += [
            (_IF_EQUAL, 0, 4, numbers[column]),
            (_LOAD, 0, 0, _FIRST_ARGUMENT),
            (test, 0, 1, operand),
            allow,
            deny,
        ]
    return [*steps, deny]


def _attempt(apply: Callable[[], None]) -> str | None:
    if sys.platform != "linux":
        return "only Linux has it"
    try:
        apply()
    except (OSError, ValueError) as error:
        return f"the kernel refused it ({getattr(error, 'strerror', error)})"
    return None


def _prctl(option: int, value: int) -> None:
    _checked(ctypes.CDLL(None, use_errno=True).prctl(*map(ctypes.c_long, (option, value, 0, 0, 0))))


def _syscall(*args: int | bytes | None) -> int:
    converted = (ctypes.c_long(arg) if isinstance(arg, int) else arg for arg in args)
    return _checked(ctypes.CDLL(None, use_errno=True).syscall(*converted))


def _checked(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result
