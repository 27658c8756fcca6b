"""Results, the reading of them off paths, and their output formats."""
