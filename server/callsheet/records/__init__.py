"""What is stored of a run, and the rules by which it is replayed."""
