"""Turn files into cells, and cells into numbers, times and flags."""
