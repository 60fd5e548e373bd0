"""What depends on the kind of sample: scaling, augmentation and descriptors."""
