"""Runs generated jobs through gateways under faults, and holds what happened against what was meant."""
