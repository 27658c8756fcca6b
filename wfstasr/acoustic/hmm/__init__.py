"""A family of models."""
