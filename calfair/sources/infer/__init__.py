"""Propose a first monitor from a data file, for `calfair init`."""
