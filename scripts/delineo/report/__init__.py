"""The offline HTML report, its preview images, and plots."""
