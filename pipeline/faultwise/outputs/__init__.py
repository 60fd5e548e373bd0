"""Only the module that MLflow's runs name as their loader."""
