"""Ablation and tuning. They call the stages, and never see test data."""
