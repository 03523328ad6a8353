"""The three tools, and the transports that carry them."""
