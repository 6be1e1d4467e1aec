"""Resumable segmentation of many files, and the output directory that holds their results and review decisions."""
