"""Training and adapting acoustic models."""
