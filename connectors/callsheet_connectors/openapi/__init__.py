"""A REST API as a connector, from its OpenAPI description."""
