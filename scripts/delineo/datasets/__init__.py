"""Labelled data: published layouts, a user's own directories, and phantoms."""
