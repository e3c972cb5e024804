"""Rotaflip and deformable Gabor networks for medical images."""

__version__ = "0.1.0"
