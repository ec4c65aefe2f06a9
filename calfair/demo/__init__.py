"""The whole job on generated leads."""
