"""The files that come with the package."""

from pathlib import Path


def shipped(name: str) -> Path:
    """`graphs/...` is the project's folder of that name, which wheels include."""
    return Path(__file__).parent / "data" / name
