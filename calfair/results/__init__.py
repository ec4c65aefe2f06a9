"""Typed results. JSON, terminal, HTML, email and alerts are all renderings of these."""
