"""Runs jobs through real `callsheet serve` processes, on a real store and in real time."""
