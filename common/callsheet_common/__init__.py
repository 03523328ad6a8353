"""What both the sandbox and the connectors need. It uses only the standard library. Private to Callsheet."""
