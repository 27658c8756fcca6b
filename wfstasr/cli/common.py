"""Options and printing that several commands share."""

import argparse
import dataclasses
import logging
import textwrap
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any

import wfstasr
from wfstasr._core.options import EndpointRules, SearchOptions
from wfstasr.cli.models import add_model_options, model_of
from wfstasr.errors import InputError

if TYPE_CHECKING:
    from wfstasr.formats.dot import Diagram

BAD_INPUT = 2

Commands = Any  # argparse does not make the type of add_subparsers() public


class Formatter(logging.Formatter):
    """The form of warnings and errors on stderr: one line that begins with `wfstasr:`."""

    def format(self, record: logging.LogRecord) -> str:
        level = "" if record.levelno <= logging.INFO else f"{record.levelname.lower()}: "
        # Messages quote users' files, whose control characters must not drive the terminal.
        text = "".join(c if c.isprintable() else repr(c)[1:-1] for c in record.getMessage())
        return f"wfstasr: {level}{text}"


def add_command(
    commands: Commands, name: str, run: Callable[[argparse.Namespace], int | None]
) -> argparse.ArgumentParser:
    """Add a subcommand. The docstring of `run` is its help, and so is written as a phrase."""
    parser: argparse.ArgumentParser = commands.add_parser(
        name, help=run.__doc__, description=run.__doc__
    )
    parser.add_argument("-q", "--quiet", action="store_true", help="show no progress")
    parser.set_defaults(run=run)
    return parser


def add_group(commands: Commands, name: str, help: str) -> Commands:
    """Add a command that only holds subcommands, such as `wfstasr lm`."""
    parser = commands.add_parser(name, help=help, description=help)
    return parser.add_subparsers(title="commands", metavar="COMMAND", required=True)


def add_lexicon_options(parser: argparse.ArgumentParser, rules: bool = True) -> None:
    add_model_options(parser)
    group = parser.add_argument_group("pronunciations")
    group.add_argument(
        "--lexicon",
        metavar="F",
        action="append",
        help="pronunciations; repeat it for layers, the first on top; 'default' is the model's",
    )
    group.add_argument(
        "--g2p",
        metavar="F",
        help="what guesses pronunciations (default: English, or trained on the lexicon)",
    )
    if rules:
        group.add_argument("--rules", metavar="F", help="phonological rules, or 'english'")


def add_grammar_options(group: Any) -> None:
    group.add_argument(
        "--depth", type=int, metavar="N", help="how deep self-embedding rules may nest"
    )
    group.add_argument(
        "--fill",
        metavar="RULE=F",
        action="append",
        default=[],
        help="replace a rule by a file's phrases",
    )
    group.add_argument(
        "--disable", metavar="RULE", action="append", default=[], help="switch a rule off"
    )


def edits(options: argparse.Namespace) -> dict[str, Any]:
    """Return the keywords that --fill and --disable stand for."""
    for slot in options.fill:
        if "=" not in slot:
            raise InputError(f"--fill takes RULE=FILE, not '{slot}'")
    return {"fill": dict(slot.split("=", 1) for slot in options.fill), "disable": options.disable}


def grammar_of(options: argparse.Namespace) -> "wfstasr.Grammar":
    """Read the grammar of a `wfstasr grammar` command, with its slots filled."""
    from wfstasr.language.sources import LanguageSource

    grammar = wfstasr.Grammar.read(options.grammar, depth=options.depth, strict=options.strict)
    return LanguageSource(grammar=grammar, **edits(options)).rules() or grammar


def add_sources(parser: argparse.ArgumentParser) -> None:
    """Add the options that say what a graph is built from."""
    add_lexicon_options(parser)
    group = parser.add_argument_group("the graph")
    group.add_argument("--graph", help="what build wrote, or a Kaldi graph folder with --model")
    group.add_argument(
        "--missing",
        choices=("guess", "try", "skip"),
        default="guess",
        help="words that the lexicon lacks: guess them all (the default), "
        "guess those that can be, or leave all out",
    )
    group.add_argument(
        "--lm",
        metavar="F",
        help="an ARPA or Sphinx language model, or 'default' for English (default: the graph's)",
    )
    group.add_argument(
        "--grammar",
        metavar="F",
        help="JSGF, SRGS, FSG, OpenFst, a list of phrases, Home Assistant's or Rhasspy's "
        "sentences, or a shipped grammar's name",
    )
    add_grammar_options(group)
    group.add_argument(
        "--add-words", metavar="F", help="more words, one a line, with or without phones"
    )
    group.add_argument(
        "--unknown-cost",
        type=float,
        metavar="N",
        help="with CTC, the cost of spelling out a word that the LM lacks; inf forbids it",
    )
    kind = group.add_mutually_exclusive_group()
    kind.add_argument(
        "--static",
        action="store_const",
        const=True,
        help="compose in advance (the default for small graphs)",
    )
    kind.add_argument(
        "--lazy",
        dest="static",
        action="store_const",
        const=False,
        help="compose during search (the default for large ones)",
    )


def sources(options: argparse.Namespace) -> dict[str, Any]:
    """Return the keywords that say what a graph is built from."""
    names = ("lexicon", "rules", "lm", "grammar", "depth", "g2p", "missing", "unknown_cost")
    given = {name: getattr(options, name) for name in names}
    return given | edits(options) | {"model": model_of(options)}


def _given_fields(options: argparse.Namespace, cls: type) -> dict[str, Any]:
    values = {field.name: getattr(options, field.name, None) for field in dataclasses.fields(cls)}
    return {name: value for name, value in values.items() if value is not None}


def recognizer(options: argparse.Namespace, **outputs: Any) -> "wfstasr.Recognizer":
    """Build the recognizer that the options describe. `outputs` are further keywords for it."""
    search = _given_fields(options, SearchOptions)
    SearchOptions().changed(**search)  # this refuses a bad value before a model is loaded
    return wfstasr.Recognizer(
        endpoints=EndpointRules(**_given_fields(options, EndpointRules)),
        graph=options.graph,
        add_words=options.add_words,
        static=options.static,
        **sources(options),
        **search,
        **outputs,
    )


def reported(
    results: "Iterable[wfstasr.Result]", failures: list[str]
) -> "Iterator[wfstasr.Result]":
    """Yield the good results. Warnings are printed, and errors also added to `failures`."""
    log = logging.getLogger("wfstasr")
    for result in results:
        if result.error:
            is_named = result.error.startswith(result.id.rpartition(":")[2] + ":")
            failures.append(result.error if is_named else f"{result.id}: {result.error}")
            log.error(failures[-1])
            continue
        if result.warning:
            log.warning(f"{result.id}: {result.warning}")
        yield result


def report_rejections(result: "wfstasr.Result") -> None:
    """Say on stderr what a grammar rejected, for the formats that have no room for it."""
    for part in result.segments or [result]:
        place = f" at {part.start:.1f} s" if part.start else ""
        if not part.accepted and not part.dictated and part.speaker_score is not None:
            logging.getLogger("wfstasr").warning(
                f"{result.id}: ignored{place}, as the voice is not an enrolled one"
            )
        elif not part.accepted and part.confidence is not None:
            guess = f"'{part.guess}'" if part.guess else "nothing"
            outcome = "dictated, as no command fits" if part.dictated else "rejected"
            logging.getLogger("wfstasr").warning(
                f"{result.id}: {outcome}{place}; the best guess is {guess}, with confidence "
                f"{part.confidence:.3f}"
            )


def report_mismatches(result: "wfstasr.Result") -> None:
    """Say on stderr where a transcript differs, for the formats that have no room for it."""
    for kind, text, start, end in result.mismatches:
        quoted = f"'{textwrap.shorten(text, 200, placeholder=' ...')}'"
        said = {
            "unspoken": f"at {start:.1f} s, {quoted} is not spoken",
            "untranscribed": f"the speech from {start:.1f} to {end:.1f} s is not in the transcript",
            "replaced": f"from {start:.1f} to {end:.1f} s, something other than {quoted} is said",
        }
        logging.getLogger("wfstasr").warning(f"{result.id}: {said[kind]}")


def save_or_print(diagram: "Diagram", output: str | None) -> None:
    if output:
        diagram.save(output)
    else:
        print(diagram, end="")


def add_score_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--scores", action="store_true", help="the matrices are log-likelihoods or logits"
    )
    parser.add_argument("--probabilities", action="store_true", help="they are scores, not as logs")


def scores_of(options: argparse.Namespace) -> Any:
    """Return the value of the keyword `scores`. Tokens without a network imply scores."""
    are_scores = options.scores or (options.tokens and not options.network)
    return "probabilities" if options.probabilities else bool(are_scores)


def add_hotword_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--hotwords",
        metavar="F",
        help="words or phrases to favour: one a line, with any weight after a tab or ' :'",
    )


def add_allow_commands_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--allow-commands", action="store_true", help="run the 'command |' entries of scp files"
    )


def add_input_options(parser: argparse.ArgumentParser) -> None:
    add_score_options(parser)
    parser.add_argument("--jobs", type=int, default=1, metavar="N", help="threads (default: 1)")
    parser.add_argument(
        "--mean",
        choices=("speaker", "utterance"),
        help="what the subtracted mean is taken over (default: the model's)",
    )
    add_allow_commands_option(parser)


def _channel(text: str) -> int | str:
    return int(text) if text.isdecimal() else text.lower()


def add_channel_option(parser: argparse.ArgumentParser, help: str) -> None:
    parser.add_argument("--channel", type=_channel, default="auto", metavar="N", help=help)


def input_options(options: argparse.Namespace) -> dict[str, Any]:
    """Return the keywords that the options of `add_input_options` stand for."""
    return {
        "scores": scores_of(options),
        "per_speaker": None if options.mean is None else options.mean == "speaker",
        "jobs": options.jobs,
        "allow_commands": options.allow_commands,
    }


def add_rescore_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--rescore", metavar="MODEL",
        help="a larger n-gram model or 'default', a Hugging Face causal LM, or a Whisper model",
    )  # fmt: skip


def add_fallback_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--fallback", action="store_true", help="dictate the speech that the grammar rejects"
    )
    parser.add_argument(
        "--fallback-lm", metavar="F", help="do so with this language model, and not the model's"
    )


def fallback_of(options: argparse.Namespace) -> Any:
    """Return the value of the keyword `fallback`."""
    fallback = options.fallback_lm or options.fallback
    if fallback and not (options.grammar or options.graph):
        raise InputError("a fallback dictates what a grammar rejects; give one with --grammar")
    return fallback


def add_voice_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("who speaks").add_argument
    add("--voices", metavar="F", help="name each result's speaker, by what `voice enrol` wrote")
    add("--only-enrolled", action="store_true", help="ignore the speech of anybody else")
    add(
        "--voice-threshold",
        type=float,
        default=0.0,
        metavar="N",
        help="the lowest log odds that name a voice (default: 0)",
    )


def voice_options(options: argparse.Namespace) -> dict[str, Any]:
    """Return the keywords that the options of `add_voice_options` stand for."""
    return {name: getattr(options, name) for name in ("voices", "only_enrolled", "voice_threshold")}


def add_search_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("search (the defaults are the model's)")
    for field in dataclasses.fields(SearchOptions):
        flag = "--" + field.name.replace("_", "-")
        group.add_argument(flag, type=type(field.default), metavar="N", help=field.metadata["help"])


def add_endpoint_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("where streams and long recordings are cut, in seconds")
    for field in dataclasses.fields(EndpointRules):
        help = f"{field.metadata['help']} (default: {field.default:g})"
        group.add_argument("--" + field.name.replace("_", "-"), type=float, metavar="N", help=help)
