"""Tokens, OAuth and signing in."""
