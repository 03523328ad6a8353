"""Opens an address in the person's browser, if they have one."""

import os
import sys
import threading
import webbrowser


def open_in_browser(url: str) -> None:
    has_screen = any(map(os.environ.get, ("BROWSER", "DISPLAY", "WAYLAND_DISPLAY")))
    # With no screen, the library would start a text browser that takes over the terminal.
    if url.startswith(("http://", "https://")) and (has_screen or sys.platform in ("darwin", "win32")):
        threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()  # Some browsers do not return.
