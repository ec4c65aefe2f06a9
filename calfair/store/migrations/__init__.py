"""Bring a store of an earlier format up to date."""
