"""Audit one table, with no store."""
