"""What the user sees: the terminal, MLflow, plots and files of results."""
