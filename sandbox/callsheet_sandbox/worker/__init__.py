"""The process that holds V8. It starts with an empty environment, confines itself, and runs one program at a time."""
