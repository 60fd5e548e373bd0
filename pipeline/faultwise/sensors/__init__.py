"""Scaling, augmentation and descriptors, for each kind of input."""
