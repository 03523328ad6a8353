"""Saved programs: what one is, where they are kept, and which a caller has."""
