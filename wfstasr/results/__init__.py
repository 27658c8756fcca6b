"""Words, times, error rates and output formats."""
