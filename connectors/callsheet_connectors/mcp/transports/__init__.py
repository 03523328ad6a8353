"""The ways to carry JSON-RPC to an MCP server."""
