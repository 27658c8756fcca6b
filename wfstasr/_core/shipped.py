"""The files that come with the package."""

from pathlib import Path


def shipped(name: str) -> Path:
    """Return the path of a file or folder in the package's data."""
    return Path(__file__).parents[1] / "data" / name
