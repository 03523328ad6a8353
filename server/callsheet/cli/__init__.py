"""The `callsheet` command: one file per subcommand."""
