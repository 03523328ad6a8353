"""Code mode for MCP. The product's interface is the `callsheet` command; every module here is private."""

__version__ = "0.1.0"
