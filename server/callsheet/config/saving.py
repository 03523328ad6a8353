"""Replaces a config file in one step, so that no reader sees half of it and no two commands lose each other's edit."""

import os
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from callsheet.config.files import decode_text, encoding_of
from callsheet.config.model import ConfigError

_WAIT_S = 30


def rewrite(path: Path, change: Callable[[str], str]) -> None:
    """`change` gets the text, or "" for a new file. Encoding, line ends, mode and links stay. Raises ConfigError."""
    from filelock import SoftFileLock, Timeout  # It is slow to import. Its other locks leave their file behind.

    real = path.resolve()
    lock, draft = real.with_name(f".{real.name}.lock"), real.with_name(f".{real.name}.draft")
    try:
        real.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with SoftFileLock(lock, timeout=_WAIT_S):
            draft.unlink(missing_ok=True)
            draft.touch(mode=0o600, exist_ok=False)  # It is for its owner only, since an entry may hold a key.
            try:
                _write_draft(real, draft, change)
                draft.replace(real)
            finally:
                draft.unlink(missing_ok=True)
    except Timeout:
        raise ConfigError(f"Another command is editing {path}. If none is, delete {lock}.") from None
    except OSError as error:
        raise ConfigError(f"{path} cannot be written ({error.strerror}). Name another file with --config.") from None
    except UnicodeError:
        raise ConfigError(f"{path}, or what was to go into it, is not valid Unicode. Nothing was changed.") from None


def _write_draft(real: Path, draft: Path, change: Callable[[str], str]) -> None:
    old = real.read_bytes() if real.exists() else b""
    if old and not os.access(real, os.W_OK):  # A rename would get past a file that was made read-only on purpose.
        raise PermissionError(0, "it is read-only")
    encoding = encoding_of(old)
    as_saved, text = old.decode(encoding), change(decode_text(old))
    text = "\ufeff" * as_saved.startswith("\ufeff") + (text.replace("\n", "\r\n") if "\r\n" in as_saved else text)
    with draft.open("wb") as file:
        file.write(text.encode(encoding))
        file.flush()
        os.fsync(file.fileno())
    if real.exists():
        shutil.copymode(real, draft)
        with suppress(OSError, AttributeError):  # An edit under sudo must not lock the gateway's own user out.
            os.chown(draft, real.stat().st_uid, real.stat().st_gid)
