"""What each stage remembers from one run to the next, as the ledger stores it."""
