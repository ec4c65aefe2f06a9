"""Calibrators: fitting them, guarding a refit and scoring their probabilities."""
