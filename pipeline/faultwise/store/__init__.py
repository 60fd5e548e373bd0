"""What is kept: the model folder, tables of results, and MLflow."""
