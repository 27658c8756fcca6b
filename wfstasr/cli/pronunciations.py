"""`wfstasr lexicon` and `wfstasr g2p`."""

import argparse
import logging
import sys

import wfstasr
from wfstasr.cli.common import (
    BAD_INPUT,
    Commands,
    add_command,
    add_group,
    add_lexicon_options,
    save_or_print,
)
from wfstasr.cli.models import model_of
from wfstasr.formats.kinds import Kind
from wfstasr.formats.outputs import reserve

log = logging.getLogger("wfstasr")


def _pronunciations(options: argparse.Namespace) -> "wfstasr.Pronunciations":
    sources = {name: getattr(options, name, None) for name in ("lexicon", "rules", "g2p")}
    return wfstasr.Pronunciations(model=model_of(options), **sources)


def lookup(options: argparse.Namespace) -> None:
    """print words' pronunciations, as lines of a lexicon"""
    entries, guessed = _pronunciations(options).lookup(list(dict.fromkeys(options.words)))
    for line in entries.lines():
        word = line.split()[0]
        print(f"{line}  # guessed" if word in guessed else line)


def check(options: argparse.Namespace) -> None:
    """check a lexicon, and any rules, against a model"""
    if options.files:
        options.lexicon = options.files + (options.lexicon or [])
    print(_pronunciations(options).check())


def forms(options: argparse.Namespace) -> None:
    """print every surface form of a phrase, with its probability and the rules that made it"""
    for form in _pronunciations(options).surface_forms(" ".join(options.words)):
        rules = f"  ({', '.join(form.rules)})" if form.rules else ""
        print(f"{form.probability:.4f}  {form.phones}{rules}")


def draw(options: argparse.Namespace) -> None:
    """draw the pronunciations of a word or phrase"""
    diagram = _pronunciations(options).draw(" ".join(options.words))
    save_or_print(diagram, options.output)


def learn(options: argparse.Namespace) -> None:
    """learn a word's pronunciation from recordings of it, and print it as lines of a lexicon"""
    found = _pronunciations(options).learn(options.word, options.recordings)
    for phones, probability in found:
        print(f"{options.word} {probability / found[0][1]:#.3g} {phones}")


def train(options: argparse.Namespace) -> None:
    """train a G2P model on a lexicon"""
    reserve(options.output, Kind.G2P)
    model = wfstasr.G2P.train(options.lexicon)
    model.save(options.output, compact=options.compact)
    log.info(f"wrote {options.output}: {model!r}")


def apply(options: argparse.Namespace) -> int:
    """pronounce the words on standard input"""
    from wfstasr.formats.files import decode_text
    from wfstasr.lexicon.guessing import unpronounceable

    pronouncer = wfstasr.Pronouncer.of_g2p(options.g2p)
    words = decode_text(sys.stdin.buffer.read(), "standard input").split()
    found = pronouncer.pronounce(words, options.nbest)
    for word, guesses in zip(words, found):
        for phones, probability in guesses:
            if options.probabilities:
                print(f"{word} {probability:#.3g} {phones}")
            else:
                print(f"{word} {phones}")
    if failed := [word for word, guesses in zip(words, found) if not guesses]:
        log.error(unpronounceable(failed, shown=1000))
    return BAD_INPUT if failed else 0


def _add_lexicon_commands(commands: Commands) -> None:
    group = add_group(commands, "lexicon", "look up, check, draw and learn pronunciations")
    parsers = {
        run: add_command(group, run.__name__, run) for run in (lookup, check, forms, draw, learn)
    }
    for run, parser in parsers.items():
        add_lexicon_options(parser, rules=run in (check, forms, draw))
        if run in (lookup, forms, draw):
            parser.add_argument("words", metavar="WORD", nargs="+")
    parsers[check].add_argument("files", metavar="LEXICON", nargs="*", help="the same as --lexicon")
    parsers[draw].add_argument(
        "-o", "--output", metavar="F", help=".svg, .png, .pdf or .dot (default: print DOT)"
    )
    parsers[learn].add_argument("word", metavar="WORD")
    parsers[learn].add_argument("recordings", metavar="AUDIO", nargs="+", help="of the word alone")


def _add_g2p_commands(commands: Commands) -> None:
    group = add_group(commands, "g2p", "train and apply models that guess pronunciations")
    parser = add_command(group, "train", train)
    parser.add_argument("lexicon", metavar="LEXICON")
    parser.add_argument("-o", "--output", metavar="G2P", required=True, help="the file to write")
    parser.add_argument(
        "--compact", action="store_true", help="a small file, which is expanded when first used"
    )
    parser = add_command(group, "apply", apply)
    parser.add_argument("--g2p", metavar="G2P", help="what train wrote (default: English)")
    parser.add_argument(
        "--nbest", type=int, default=1, metavar="N", help="pronunciations a word (default: 1)"
    )
    parser.add_argument("--probabilities", action="store_true", help="print each one's probability")


def add_commands(commands: Commands) -> None:
    _add_lexicon_commands(commands)
    _add_g2p_commands(commands)
