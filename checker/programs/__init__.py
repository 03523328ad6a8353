"""Generates jobs: programs whose intent is known, the faults that strike them, and the tools that they call."""
