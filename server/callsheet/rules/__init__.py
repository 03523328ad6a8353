"""The pure rules of a run. Nothing here waits, reads a clock or touches the store."""
