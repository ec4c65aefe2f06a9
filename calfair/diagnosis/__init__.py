"""Find the causes of a gap. Nothing here opens a store."""
