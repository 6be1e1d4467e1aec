"""Metrics of results against labels, and the report of an evaluation."""
