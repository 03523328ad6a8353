"""Opens the store, the connectors and the sandbox together, for every front end."""
