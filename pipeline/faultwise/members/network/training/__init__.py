"""The one training loop, and its regularizers."""
