"""One program's life on the host, from admission to its result."""
