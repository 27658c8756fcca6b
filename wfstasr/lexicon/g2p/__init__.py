"""Pronunciations from spellings, by joint-sequence n-gram models."""
