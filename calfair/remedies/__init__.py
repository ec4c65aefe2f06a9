"""Remedies for unfair models, in scikit-learn style."""
