"""Lattices, rescoring and confidence."""
