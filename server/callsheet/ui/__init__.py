"""The operator page: server-rendered, read-mostly, and closed to anyone without its key."""
