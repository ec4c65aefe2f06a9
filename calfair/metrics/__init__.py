"""Turn predictions into counts, and counts into rates, intervals and verdicts."""
