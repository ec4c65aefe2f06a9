"""Whether leads and outcomes still arrive as they should, and how far outcomes are complete."""
