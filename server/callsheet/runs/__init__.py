"""A program's life on the host: the gateway, the broker, the journal and the envelope."""
