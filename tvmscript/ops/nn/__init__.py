"""Operators of neural networks, images, detection and gradients."""

FAMILIES = ("activations", "normalization")
