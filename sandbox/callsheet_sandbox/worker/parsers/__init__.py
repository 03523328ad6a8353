"""The native side of the guest's library. Only a worker that was set up with parsers imports it."""
