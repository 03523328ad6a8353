"""Runs jobs through gateways in this process, on virtual time, so that a seed fixes the order of everything."""
