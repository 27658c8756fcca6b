"""Reading models of format version 1, which held the fields of their units themselves."""

from wfstasr.formats.stored import Tree, fields_of, record

_OF_UNITS = ("phones", "hmms", "tying", "input_labels", "pauses")


def upgrade_model(tree: Tree) -> Tree:
    """The header of version 2 for one of version 1. The arrays stay as they are."""
    fields = dict(fields_of(tree, "AcousticModel"))
    units = {name: fields.pop(name) for name in _OF_UNITS}
    if units["tying"]["class"] == "Tokens":
        return record("AcousticModel", units=record("CtcUnits", tokens=units["tying"]), **fields)
    return record("AcousticModel", units=record("HmmUnits", **units), **fields)
