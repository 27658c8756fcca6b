"""Lists of words and phrases to favour, and the automaton that rewards them."""
