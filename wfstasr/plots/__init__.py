"""Pictures of FSTs, spectrograms and error rates."""
