"""Stored models: the directory format, and the code that saves, runs, quantises and exports a network."""
