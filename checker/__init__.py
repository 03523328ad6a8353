"""Runs generated jobs through real gateways under faults, and holds what happened against what was meant."""
