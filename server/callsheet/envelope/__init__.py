"""The answer that an agent reads, within its bounds."""
