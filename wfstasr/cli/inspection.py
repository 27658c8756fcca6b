"""`wfstasr align`, `explain`, `plot` and `draw`."""

import argparse
from functools import partial

import wfstasr
from wfstasr.cli.common import (
    BAD_INPUT,
    Commands,
    add_channel_option,
    add_command,
    add_input_options,
    add_lexicon_options,
    add_score_options,
    add_search_options,
    add_sources,
    recognizer,
    reported,
    save_or_print,
    scores_of,
    sources,
)
from wfstasr.cli.models import model_of
from wfstasr.cli.output import Batch, add_output_options
from wfstasr.errors import InputError
from wfstasr.formats.kinds import Kind
from wfstasr.formats.outputs import reserve
from wfstasr.results.writers import as_ctm, as_json

NOT_RECOGNISED = 1


def _aligner(options: argparse.Namespace) -> "wfstasr.Aligner":
    return wfstasr.Aligner(
        model=model_of(options), lexicon=options.lexicon, rules=options.rules, g2p=options.g2p
    )


def _texts(options: argparse.Namespace, aligner: "wfstasr.Aligner") -> dict[str, str] | str | None:
    """The transcripts that the options give. That of one recording gets the recording's id."""
    from wfstasr.acoustic.frames import utterance_of
    from wfstasr.formats.scripts import is_timed, read_script

    path = options.transcript or (options.text if options.text and is_timed(options.text) else None)
    text = read_script(path) if path else options.words
    if text is None:
        return options.text
    if len(options.inputs) > 1:
        given = path or "--words"
        raise InputError(f"{given} is for one recording; for several, give --text")
    if options.inputs == ["-"]:  # it can be read only once
        return {"stdin": text}
    allows = getattr(options, "allow_commands", False)
    return {utterance_of(options.inputs[0], aligner.model, None, allows).id: text}


def cut(options: argparse.Namespace) -> int:
    """cut long recordings and their texts into a data folder of well-matched utterances"""
    aligner = _aligner(options)
    texts = _texts(options, aligner)
    done = wfstasr.cut(options.inputs, options.output, texts, aligner=aligner, jobs=options.jobs)
    failures: list[str] = []
    total = sum(result.duration for result in reported(done.results, failures))
    print(f"{done.count:,} utterances, {done.seconds:,.0f} s of {total:,.0f} s")
    return BAD_INPUT if failures else 0


def align(options: argparse.Namespace) -> int:
    """find the times of the words, phones and states of known transcripts"""
    batch = Batch(options)
    aligner = _aligner(options)
    batch.begin()
    texts = _texts(options, aligner)
    writers = {
        "ctm": partial(as_ctm, level=options.level),
        "json": partial(as_json, with_phones=True),
    }
    with batch.arguments() as arguments:
        results = aligner.align_all(
            options.inputs, texts, force=options.force, channel=options.channel, **arguments
        )
        return batch.write(results, "aligning", writers.get(options.format))


def explain(options: argparse.Namespace) -> int:
    """say why a sentence is not recognised; exit with 1 if it is not"""
    explanation = wfstasr.explain(
        recognizer(options), options.input, " ".join(options.words), scores=scores_of(options)
    )
    print(explanation)
    return 0 if explanation.cause == "none" else NOT_RECOGNISED


def plot(options: argparse.Namespace) -> None:
    """draw a spectrogram with the boundaries of its words and phones"""
    from wfstasr.plots.figures import require_plotting

    require_plotting(options.output)
    if options.words is None:
        result = recognizer(options, confidence=False).decode(options.input)
    elif options.graph:
        graph = wfstasr.Graph.load(options.graph, model_of(options))
        result = wfstasr.Aligner.like(graph).align(options.input, options.words)
    else:
        result = _aligner(options).align(options.input, options.words)
    picture = wfstasr.plot_spectrogram(options.input, result, start=options.start, end=options.end)
    picture.save(options.output)


def draw(options: argparse.Namespace) -> None:
    """draw H, C, L, G, or a recording's lattice"""
    if options.output:
        reserve(options.output, Kind.PICTURE)
    if options.part in ("H", "C", "L", "G"):
        if options.graph:
            raise InputError("a built graph no longer has its parts; give --lm or --grammar")
        if options.add_words:
            raise InputError("the parts are drawn without added words; put those in --lexicon")
        parts = wfstasr.Transducers.build(**sources(options))
        diagram = wfstasr.draw_fst(getattr(parts, options.part), options.arcs)
    else:
        result = recognizer(options, confidence=False, lattices=True).decode(options.part)
        if not result.lattice:
            raise InputError(
                f"{options.part}: a lattice is drawn for one utterance of up to a minute"
            )
        diagram = result.lattice.draw()
    save_or_print(diagram, options.output)


def _add_recordings_and_texts(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("inputs", metavar="INPUT", nargs="+", help="as for decode")
    said = parser.add_mutually_exclusive_group()
    said.add_argument(
        "--text",
        metavar="F",
        help="lines of 'id words' (default: the data folder's, or a transcript beside each file)",
    )
    said.add_argument("--words", help="what one recording says")
    said.add_argument("--transcript", metavar="F", help="the same as text, TextGrid, SRT or VTT")


def _add_cut(commands: Commands) -> None:
    parser = add_command(commands, "cut", cut)
    _add_recordings_and_texts(parser)
    parser.add_argument("-o", "--output", metavar="FOLDER", required=True, help="a new folder")
    parser.add_argument("--jobs", type=int, default=1, metavar="N", help="threads (default: 1)")
    add_lexicon_options(parser)


def _add_align(commands: Commands) -> None:
    parser = add_command(commands, "align", align)
    _add_recordings_and_texts(parser)
    add_channel_option(parser, "the channel that the text is of, counted from 0 (default: all)")
    parser.add_argument(
        "--level",
        choices=("words", "phones", "states"),
        default="words",
        help="for CTM (default: words)",
    )
    parser.add_argument(
        "--force", action="store_true", help="give every word a time, even if it fits badly"
    )
    add_output_options(parser, "ctm")
    add_input_options(parser)
    add_lexicon_options(parser)


def add_commands(commands: Commands) -> None:
    _add_align(commands)
    _add_cut(commands)

    explaining = add_command(commands, "explain", explain)
    explaining.add_argument("input", metavar="AUDIO")
    explaining.add_argument("words", metavar="WORDS", nargs="+", help="what was said")
    add_score_options(explaining)

    plotting = add_command(commands, "plot", plot)
    plotting.add_argument("input", metavar="AUDIO")
    plotting.add_argument("--words", help="align these, instead of decoding")
    plotting.add_argument("--start", type=float, default=0, metavar="S")
    plotting.add_argument("--end", type=float, metavar="S")
    plotting.add_argument("-o", "--output", metavar="F", required=True, help=".png, .svg or .pdf")

    drawing = add_command(commands, "draw", draw)
    drawing.add_argument("part", metavar="WHAT", help="H, C, L, G, or a recording")
    drawing.add_argument(
        "--arcs",
        type=int,
        default=100,
        metavar="N",
        help="how many, from the start on (default: 100)",
    )
    drawing.add_argument(
        "-o", "--output", metavar="F", help=".svg, .png, .pdf or .dot (default: print DOT)"
    )
    for parser in (explaining, plotting, drawing):
        add_sources(parser)
        add_search_options(parser)
