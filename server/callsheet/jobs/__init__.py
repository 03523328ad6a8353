"""Runs that outlast their requests."""
