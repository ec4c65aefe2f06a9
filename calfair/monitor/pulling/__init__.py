"""Reading what is new, and sorting it into news, repeats and bad rows."""
