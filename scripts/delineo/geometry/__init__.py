"""Polygons, ellipses, and the transform between an image and a network grid."""
