"""Files of several frames."""
