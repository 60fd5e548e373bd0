"""Stored MLflow runs load their model through this name, so it cannot move."""

from faultwise.store.registry import Predictor

_load_pyfunc = Predictor
