"""Commands that reproduce the comparisons and timings in the docs."""
