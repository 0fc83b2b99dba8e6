"""Weights in forms that run elsewhere."""
