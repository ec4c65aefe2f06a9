"""Models that give margins and SHAP values."""
