"""Packs a model as a MONAI model-zoo bundle that needs no installed Delineo."""
