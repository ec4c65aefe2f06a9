"""Rendering results as pages, mail and tables."""
