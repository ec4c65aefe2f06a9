"""A package, so that its Airflow stops when its last test ends and not with the session."""
