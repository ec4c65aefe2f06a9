"""Turn leads into predictions: probabilities, decisions and ΔP. Nothing here opens a store."""
