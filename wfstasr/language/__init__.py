"""The word model: n-grams, grammars and hotwords."""
