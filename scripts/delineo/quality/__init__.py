"""Named quality checks and the modality classifier."""
