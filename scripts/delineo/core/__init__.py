"""Errors, frames, results and model configs. Imports no other Delineo package."""
