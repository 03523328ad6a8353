"""Whole lists: how one answer leads to the next page, and whether the list has ended. Pure."""
