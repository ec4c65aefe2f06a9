"""What happens to each lead: scored, explained, stored and counted."""
