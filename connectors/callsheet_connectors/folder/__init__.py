"""A local folder as a connector."""
