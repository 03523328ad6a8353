"""Runs untrusted JavaScript. Knows nothing of MCP, credentials or policy. Private to Callsheet."""
