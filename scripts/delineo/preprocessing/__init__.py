"""Foreground detection and intensity normalisation of images."""
