"""Beam Viterbi search."""
