"""Error rates, reports and thresholds."""
