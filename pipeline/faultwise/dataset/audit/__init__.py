"""What would flatter a model."""
