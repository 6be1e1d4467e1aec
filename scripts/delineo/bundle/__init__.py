"""The components that the configs in `configs/` name: MONAI transforms and inferers, and Ignite handlers."""
