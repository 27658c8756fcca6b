"""Audio to frames, and frame transforms."""
