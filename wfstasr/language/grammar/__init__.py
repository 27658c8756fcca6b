"""Grammars: JSGF, SRGS, lists, machines and Python, parsed to one tree and compiled one way."""
