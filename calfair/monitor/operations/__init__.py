"""The commands of a monitor's operator."""
