"""`wfstasr serve`: other programs' protocols, a page for writing grammars, and their guards."""
