"""Makes a listing of a schema, in a process of its own."""
