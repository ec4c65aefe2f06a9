"""ΔP and influence from margins and SHAP values."""
