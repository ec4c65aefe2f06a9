"""The ledger and the files it names."""
