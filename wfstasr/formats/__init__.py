"""Other tools' bytes, and our own stored form, to and from plain arrays and dataclasses."""
