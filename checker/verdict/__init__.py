"""Judges a job once it is over, and reports on many."""
