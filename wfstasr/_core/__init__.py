"""Checks, array idioms, kernel compilation, threads and progress, which every package uses."""
