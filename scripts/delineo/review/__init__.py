"""Reviewing results: the web application, the export of reviewed images, and agreement with manual values."""
