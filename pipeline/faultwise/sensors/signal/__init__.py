"""Recordings over time."""
