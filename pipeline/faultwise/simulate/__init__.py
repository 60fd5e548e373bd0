"""Simulated examples."""
