"""Callsheet's own tools, and the transports that carry them."""
