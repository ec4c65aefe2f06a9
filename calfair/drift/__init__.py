"""Sequential tests on the count table."""
