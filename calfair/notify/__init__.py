"""Sending messages to channels."""
