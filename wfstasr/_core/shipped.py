"""The files that come with the package."""

from pathlib import Path


def shipped(name: str) -> Path:
    return Path(__file__).parents[1] / "data" / name
