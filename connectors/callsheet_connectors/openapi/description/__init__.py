"""Turns a description into tools. This runs in a process of its own, which is handed every file as bytes."""
