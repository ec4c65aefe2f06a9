"""Reading and validating leads."""
