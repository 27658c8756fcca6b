"""Home Assistant's and Rhasspy's sentence templates, whose intents are the public rules."""
