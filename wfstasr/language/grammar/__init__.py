"""Grammars: JSGF, SRGS, lists, networks and Python, parsed to one tree and compiled one way."""
