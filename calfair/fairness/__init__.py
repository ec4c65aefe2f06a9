"""Rates, ratios and verdicts from counts."""
