"""`wfstasr grammar` and `wfstasr spot`."""

import argparse
import json

import wfstasr
from wfstasr.cli.common import (
    BAD_INPUT,
    Commands,
    add_command,
    add_grammar_options,
    add_group,
    add_input_options,
    add_lexicon_options,
    add_search_options,
    add_sources,
    grammar_of,
    input_options,
    recognizer,
    reported,
    save_or_print,
)
from wfstasr.cli.models import model_of
from wfstasr.results.writers import as_json

NOT_ACCEPTED = 1


def check(options: argparse.Namespace) -> int:
    """report unused rules, unknown words, sentences that sound alike, and perplexity"""
    grammar = grammar_of(options)
    words = wfstasr.Pronunciations(
        model=model_of(options), lexicon=options.lexicon, g2p=options.g2p
    )
    report = words.check_grammar(grammar)
    print(report)
    return BAD_INPUT if report.unpronounceable else 0


def test(options: argparse.Namespace) -> int:
    """print a typed sentence's parse and slots; exit with 1 if it is not accepted"""
    match = grammar_of(options).match(" ".join(options.sentence))
    print(match.parse if match else "not accepted")
    if match and match.slots:
        print(json.dumps(match.slots, ensure_ascii=False))
    return 0 if match else NOT_ACCEPTED


def sample(options: argparse.Namespace) -> None:
    """print random sentences"""
    for sentence in wfstasr.grammar.sample(grammar_of(options), options.count, seed=options.seed):
        print(sentence)


def draw(options: argparse.Namespace) -> None:
    """draw the FST of its sentences"""
    save_or_print(wfstasr.draw_grammar(grammar_of(options)), options.output)


def threshold(options: argparse.Namespace) -> int:
    """fit the rejection threshold on recordings of commands and of other speech"""
    from wfstasr._core.arrays import require
    from wfstasr.plots.figures import require_plotting

    if options.plot:
        require_plotting(options.plot)
    asr = recognizer(options)
    failures: list[str] = []
    require(asr.graph.follows_grammar, "give the grammar with --grammar, or its graph with --graph")
    commands, others = (
        reported(asr.decode_all(inputs, **input_options(options)), failures)
        for inputs in (options.commands, options.others)
    )
    tradeoff = wfstasr.fit_threshold(commands, others, false_accepts=options.false_accepts)
    print(tradeoff)
    if options.plot:
        tradeoff.plot(options.plot)
    return BAD_INPUT if failures else 0


def spot(options: argparse.Namespace) -> int:
    """find keywords in speech, and print 'id start end score keyword' for each"""
    from wfstasr.formats.keywords import read_keywords

    listed = read_keywords(options.keywords) if options.keywords else []
    spotter = wfstasr.KeywordSpotter(
        options.keyword + listed,
        model=model_of(options),
        lexicon=options.lexicon,
        g2p=options.g2p,
        threshold=options.threshold,
    )
    failures: list[str] = []
    for result in reported(spotter.spot(options.inputs, **input_options(options)), failures):
        lines = (
            f"{result.id} {w.start:.2f} {w.end:.2f} {w.confidence:.3f} {w.word}\n"
            for w in result.words
        )
        print(as_json(result) if options.format == "json" else "".join(lines), end="", flush=True)
    return BAD_INPUT if failures else 0


def _add_grammar_tools(group: Commands) -> None:
    parsers = {run: add_command(group, run.__name__, run) for run in (check, test, sample, draw)}
    for parser in parsers.values():
        parser.add_argument(
            "grammar", metavar="GRAMMAR", help="a file, or a shipped grammar's name"
        )
        add_grammar_options(parser)
        parser.add_argument(
            "--strict", action="store_true", help="refuse SRGS XML without xmlns or xml:lang"
        )
    add_lexicon_options(parsers[check], rules=False)
    parsers[test].add_argument("sentence", metavar="SENTENCE", nargs="+")
    parsers[sample].add_argument(
        "-n", "--count", type=int, default=10, metavar="N", help="(default: 10)"
    )
    parsers[sample].add_argument(
        "--seed", type=int, metavar="N", help="for the same sentences every time"
    )
    parsers[draw].add_argument(
        "-o", "--output", metavar="F", help=".svg, .png, .pdf or .dot (default: print DOT)"
    )


def _add_threshold(group: Commands) -> None:
    parser = add_command(group, "threshold", threshold)
    parser.add_argument(
        "--commands", metavar="INPUT", nargs="+", required=True, help="speech to accept"
    )
    parser.add_argument(
        "--others", metavar="INPUT", nargs="+", required=True, help="speech and noise to reject"
    )
    parser.add_argument(
        "--false-accepts",
        type=float,
        metavar="PERCENT",
        help="the most to allow (default: as many as false rejects)",
    )
    parser.add_argument("--plot", metavar="F", help="draw the DET curve: .png, .svg or .pdf")
    add_input_options(parser)
    add_sources(parser)
    add_search_options(parser)


def _add_spot(commands: Commands) -> None:
    parser = add_command(commands, "spot", spot)
    parser.add_argument("inputs", metavar="INPUT", nargs="+", help="as for decode")
    parser.add_argument(
        "-k",
        "--keyword",
        action="append",
        default=[],
        metavar="WORDS",
        help="a word or phrase; may be repeated",
    )
    parser.add_argument(
        "--keywords", metavar="F", help="a file with one on each line, such as PocketSphinx's"
    )
    parser.add_argument(
        "--threshold",
        type=float,
        metavar="N",
        help="the lowest score to report (default: 0.7)",
    )
    parser.add_argument("--format", choices=("text", "json"), default="text")
    add_input_options(parser)
    add_lexicon_options(parser, rules=False)


def add_commands(commands: Commands) -> None:
    group = add_group(commands, "grammar", "check, test, sample and draw grammars")
    _add_grammar_tools(group)
    _add_threshold(group)
    _add_spot(commands)
