"""From a run's incidents to the messages that each channel gets."""
