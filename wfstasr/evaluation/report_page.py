"""An error report as one HTML page, with no scripts."""

from html import escape

from wfstasr.evaluation.scoring import Aligned, Score

# Every rule is under .wer, because Jupyter puts this page inside its own.
_HEAD = """<!doctype html><html lang="en"><meta charset="utf-8"><title>Word errors</title>
<meta name="viewport" content="width=device-width">
<style>
.wer { font: 15px/1.5 system-ui, sans-serif; max-width: 62em; margin: auto; padding: 0 1em;
       color: #222; background: #fff }
.wer .tables { display: flex; flex-wrap: wrap; gap: 0 3em }
.wer .rows { max-height: 24em; overflow: auto }
.wer table { border-collapse: collapse }
.wer th { position: sticky; top: 0; background: #eee }
.wer th, .wer td { padding: .1em .7em; text-align: right; border-bottom: 1px solid #ddd }
.wer th:first-child, .wer td:first-child { text-align: left }
.wer h3 { font-size: 1em; margin: 1.2em 0 0 }
.wer h3 + p { margin: 0 }
.wer small { font-weight: normal; color: #666 }
.wer del { background: #fdd }
.wer ins { background: #def }
</style>
"""


def _row(cells: tuple[str, ...], element: str) -> str:
    return "<tr>" + "".join(f"<{element}>{escape(cell)}" for cell in cells)


def _table(title: str, rows: list[tuple[str, ...]]) -> str:
    heading, *others = rows
    body = _row(heading, "th") + "".join(_row(row, "td") for row in others)
    return f'<div><h2>{title}</h2><div class="rows"><table>{body}</table></div></div>\n'


def _marked_word(edit: str, said: str, heard: str) -> str:
    if edit == "C":
        return escape(said)
    deleted = f"<del>{escape(said)}</del>" if said else ""
    inserted = f"<ins>{escape(heard)}</ins>" if heard else ""
    return deleted + inserted


def _utterance(id: str, utterance: Aligned) -> str:
    words = (_marked_word(*column) for column in utterance.columns())
    score = Score.of(utterance.edits)
    count = f"{score.errors} wrong in {score.words} words"
    return f"<h3>{escape(id)} <small>{count}</small></h3><p>{' '.join(words)}</p>\n"


def page(
    summary: str, tables: dict[str, list[tuple[str, ...]]], utterances: dict[str, Aligned]
) -> str:
    """Lay out a report's summary, its tables by title, and its utterances by id."""
    worst_first = sorted(utterances.items(), key=lambda item: -Score.of(item[1].edits).errors)
    parts = [
        _HEAD,
        '<div class="wer"><h1>Word errors</h1><p>',
        escape(summary).replace("\n", "<br>"),
        '</p><div class="tables">',
        *(_table(*item) for item in tables.items()),
        "</div><h2>Utterances, most errors first</h2>",
        "<p><del>said, but not heard</del> <ins>heard, but not said</ins></p>\n",
        *(_utterance(*item) for item in worst_first),
        "</div></html>\n",
    ]
    return "".join(parts)
