"""Ablation and tuning. They never see test data."""
