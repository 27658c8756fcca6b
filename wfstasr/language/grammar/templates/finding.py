"""Reading templates with the right reader, which is imported only when it is needed."""

from pathlib import Path

from wfstasr.errors import InputError
from wfstasr.language.grammar.document import Document
from wfstasr.language.grammar.templates import files, rhasspy


def parse_templates(syntax: str, text: str, source: object, folder: Path | None) -> Document:
    """Parse one file's text. `folder` may hold the files that go with it."""
    if syntax == files.RHASSPY:
        return rhasspy.read_rhasspy_text(text, source, folder)
    from wfstasr.language.grammar.templates.home_assistant import home_assistant_document
    from wfstasr.language.grammar.templates.home_assistant_files import merged_text

    return home_assistant_document(merged_text(text, source, folder), source)


def files_in(folder: Path) -> list[Path]:
    """List the files of sentences that `read_folder` reads."""
    return files.rhasspy_files(folder) or files.home_assistant_files(folder)


def read_folder(folder: Path) -> Document:
    """Read a profile of Rhasspy's, or the folder of one of Home Assistant's languages."""
    if files.rhasspy_files(folder):
        return rhasspy.read_rhasspy_folder(folder)
    if not files.home_assistant_files(folder):
        raise InputError(
            f"{folder}: this folder has no sentence templates; give a grammar's file, or a folder "
            "with Home Assistant's .yaml files or Rhasspy's sentences.ini"
        )
    from wfstasr.language.grammar.templates.home_assistant import home_assistant_document
    from wfstasr.language.grammar.templates.home_assistant_files import merged_folder

    return home_assistant_document(merged_folder(folder), folder)
