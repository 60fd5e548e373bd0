"""Judging parts as they are made."""
