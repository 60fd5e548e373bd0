"""From one file's bytes to an array with units."""
