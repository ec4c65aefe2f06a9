"""Compute one period from the staged leads, and commit it."""
