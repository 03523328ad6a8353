"""The connectors and their tools, and searching them."""
