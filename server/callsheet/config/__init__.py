"""Config files in every client's dialect, read into one validated model."""
