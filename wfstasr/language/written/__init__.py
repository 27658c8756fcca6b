"""Written forms, such as "12" and "oz.", and how they are spoken."""

from wfstasr.language.written.forms import is_read_by_letters, may_have_forms, spoken_forms

__all__ = ["is_read_by_letters", "may_have_forms", "spoken_forms"]
