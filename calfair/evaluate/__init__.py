"""From scored rows to a result, for monitor, audit and study alike."""
