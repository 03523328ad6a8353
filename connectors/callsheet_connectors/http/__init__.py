"""HTTP for any kind of connector."""
