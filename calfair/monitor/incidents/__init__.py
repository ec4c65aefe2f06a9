"""Open, follow and resolve the incidents about fairness."""
