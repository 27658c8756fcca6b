"""Written forms, such as "12" and "oz.", and how they are spoken."""

from wfstasr.language.written.forms import may_have_forms, spoken_forms

__all__ = ["may_have_forms", "spoken_forms"]
