"""What is stored of a run, and how it is kept in step with the run."""
