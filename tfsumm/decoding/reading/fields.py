"""Fills each row's prompt template from its fields, inside an export.

In Python, `data/fields.py` fills the template as a row is read, so that an error can name the line.
"""

from collections.abc import Mapping, Sequence

import tensorflow as tf

from tfsumm.options import prompts


def input_names(templates: Sequence[str]) -> list[str]:
    names = (name for template in templates for name in prompts.field_names(template))
    return sorted(set(map(prompts.input_name, names)))


def filled(
    templates: Sequence[str], chosen: tf.Tensor, inputs: Mapping[str, tf.Tensor]
) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns each row's `chosen` [batch] template filled in, and the name of a field that the row
    lacks, or "".
    """
    prompt = missing = nothing = tf.fill(tf.shape(chosen), "")
    for index, template in enumerate(templates):
        for text, name in prompts.parts(template):
            value = inputs.get(prompts.input_name(name), nothing) if name else nothing
            prompt += tf.where(chosen == index, text + value, "")
            if name:
                is_missing = (chosen == index) & (tf.strings.strip(value) == "")
                missing = tf.where(is_missing, name, missing)
    return prompt, missing
