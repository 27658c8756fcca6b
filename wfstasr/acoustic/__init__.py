"""Acoustic models: phones, topology, state tying and scorers."""
