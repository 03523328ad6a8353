"""Turns a program as a model sent it into the body of an async function, with every line where it was."""
