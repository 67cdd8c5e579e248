"""Parses a style's prompt, which is text before each article in which `{name}`
stands for a field.
"""

import functools
import re
import string

from tfsumm.errors import UserError

_SIGNATURE_INPUTS = ("article", "style")


@functools.cache
def parts(template: str) -> tuple[tuple[str, str], ...]:
    """Returns each stretch of plain text, with the name of the field after it, or ""."""
    try:
        parsed = list(string.Formatter().parse(template))
    except ValueError as error:
        raise UserError(f"--prompt={template}: {error}; write a brace of its own twice") from None
    for _, name, form, conversion in parsed:
        if name is not None and (form or conversion or not re.search(r"\w", name)):
            raise UserError(f"--prompt={template}: braces must hold a field's name, and no more")
        if name and input_name(name) in _SIGNATURE_INPUTS:
            raise UserError(f"--prompt={template}: {{{name}}} is no field that a prompt can have")
    return tuple((text, name or "") for text, name, _, _ in parsed)


def field_names(template: str) -> list[str]:
    return list(dict.fromkeys(name for _, name in parts(template) if name))


def input_name(field: str) -> str:
    """Returns a field's name as an input of the export's `fields` signature."""
    plain = re.sub(r"[^a-z0-9]+", "_", field.lower()).strip("_")
    return plain if re.fullmatch(r"[a-z]\w*", plain) else f"field_{field.encode().hex()}"
