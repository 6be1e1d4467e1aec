"""Measurements of a result, and scores against a reference."""
