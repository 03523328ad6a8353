"""A GraphQL API as a connector."""
