"""From tables and folders to parts, their audit and their folds."""
