"""Reading graphs of format version 1, in which one record held every form of HCLG and kind of G."""

from wfstasr.acoustic.version1 import upgrade_model
from wfstasr.formats.stored import Tree, fields_of, record
from wfstasr.language.grammar.grammar import Grammar

_LABELS = ("words", "word_of_label", "shared", "own", "missing_words", "guessed_words")


def _language(graph: Tree, compiled: Tree) -> Tree:
    rules = graph["stored_grammar"]
    ngrams = graph["ngrams"]
    if rules and (not ngrams or Grammar.from_json(rules["fields"]["text"]).has_dictation):
        return record("Commands", rules=rules, dictation=ngrams)
    if ngrams:
        return record("NgramsWithSlots", ngrams=ngrams, rules=rules)
    return record("Ngrams" if compiled["unigram_state"] >= 0 else "AnyWords")


def _hclg(graph: Tree, compiled: Tree) -> Tree:
    parts = None
    if compiled["g"]:
        shared = graph["shared_hcl"] if compiled["shared"] else None
        parts = record("LazyHclg", g=compiled["g"], shared_hcl=shared, own_hcl=compiled["own_hcl"])
    whole = compiled["network"] or compiled["packed"]
    return record("StaticHclg", fst=whole, parts=parts) if whole else parts


def upgrade_graph(tree: Tree) -> Tree:
    """The header of version 2 for one of version 1. The arrays stay as they are."""
    graph = fields_of(tree, "Graph")
    compiled = fields_of(graph["compiled"], "Compiled")
    labels = {name: compiled[name] for name in (*_LABELS, "unknown_cost")}
    added = None
    if graph["added"]:
        added = record(
            "AddedWords", lexicon=graph["added"], probabilities=graph["added_probabilities"]
        )
    return record(
        "Graph",
        model=upgrade_model(graph["model"]),
        labels=record("Labels", **labels),
        hclg=_hclg(graph, compiled),
        language=_language(graph, compiled),
        lexicon=graph["lexicon"],
        rules=graph["rules"],
        added=added,
    )
