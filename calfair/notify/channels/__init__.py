"""Send one message in each service's own format."""
