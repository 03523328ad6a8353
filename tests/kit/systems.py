"""Marks for the tests that some systems cannot run."""

import ctypes
import sys

import pytest

IS_WINDOWS = sys.platform == "win32"
IS_WINE = IS_WINDOWS and hasattr(ctypes.windll.ntdll, "wine_get_version")

needs_posix = pytest.mark.skipif(IS_WINDOWS, reason="It needs the signals, the shell or the file modes of POSIX.")
needs_links = pytest.mark.skipif(IS_WINE, reason="Wine makes no symbolic links.")
deletes_open_files = pytest.mark.skipif(IS_WINDOWS, reason="Windows does not let an open file be deleted or replaced.")


def home_at(folder):
    """The variables that keep a process away from the files of whoever runs the tests."""
    homes = dict.fromkeys(("HOME", "USERPROFILE", "APPDATA", "LOCALAPPDATA"), str(folder))
    return homes | dict.fromkeys(("XDG_CONFIG_HOME", "CODEX_HOME", "CLAUDE_CONFIG_DIR"), "")
