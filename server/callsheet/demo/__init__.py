"""The demo: two small MCP servers with generated data, and a tour of Callsheet over them."""
