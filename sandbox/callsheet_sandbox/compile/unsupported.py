"""The error for a program that cannot be compiled."""

NO_MODULES = (
    "import is not available: a program has no modules or files. "
    "Call tools.<connector>.<tool>(args) instead; `tools` is a global."
)


class Unsupported(Exception):
    """Syntax that a program cannot use. The message says what to write instead."""

    def __init__(self, message: str, line: int) -> None:
        super().__init__(message)
        self.line = line
