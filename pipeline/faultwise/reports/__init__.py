"""Pages, plots and the terminal."""
