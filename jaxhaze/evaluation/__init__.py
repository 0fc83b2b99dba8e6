"""Scoring a model, or saved predictions, on a data set."""
