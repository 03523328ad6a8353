"""Reaches downstream MCP servers. Knows nothing of JavaScript. Private to Callsheet."""
