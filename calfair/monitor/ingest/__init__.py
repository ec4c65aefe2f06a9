"""Read an export, test it against the stored facts, and stage what is new."""
