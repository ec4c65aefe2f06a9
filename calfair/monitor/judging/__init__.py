"""Incidents: when they open, what they say, and when they end."""
