"""Label tables, file readers, splits and simulators. Nothing here knows of torch."""
