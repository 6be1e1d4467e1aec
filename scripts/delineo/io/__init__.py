"""Readers and writers for images, their calibration, labels and tables."""
