"""Lets an export and its run folder hold the frozen weights once, by a hard link.

A SavedModel's variables may lie in several shards, each of which is only its tensors' bytes, one
after another. The run's `pretrained.npz` holds the same bytes between the archive's headers. So
the frozen weights are saved as a shard of their own, with those headers as unused tensors between
them. That shard equals the run's file, and a link to the file takes its place.
"""

import contextlib
import filecmp
import os
from pathlib import Path
from typing import Any

import tensorflow as tf

from tfsumm.model.roles import Role
from tfsumm.storage import exports, frozen


def link_to_run(export: Path, run_file: Path, variables: dict[str, tf.Variable]) -> None:
    """Links the export's frozen weights to the run's file.

    `variables` are the export's, by name. Across file systems, nothing changes.
    """
    folder = export / "variables"
    try:
        os.link(run_file, link := folder / "link")
    except OSError:
        return
    shared: dict[str, Any] = {}
    with link.open("rb") as file:
        for name, member in frozen.members(link).items():
            if (weight := Role.FROZEN.value + name) in variables:
                shared[f"headers_before.{name}"] = _bytes(file.read(member.start - file.tell()))
                shared[exports.variable_key(weight)] = variables[weight]
                file.seek(member.end)
        shared["headers_after"] = _bytes(file.read())
    reader = tf.train.load_checkpoint(str(folder / "variables"))
    others = reader.get_variable_to_dtype_map().keys() - shared.keys()
    shards = {"learned": {key: reader.get_tensor(key) for key in sorted(others)}, "frozen": shared}
    prefixes = [str(folder / name) for name in shards]
    with contextlib.ExitStack() as stack:
        stack.callback(link.unlink, missing_ok=True)
        for path in [*folder.glob("variables.*"), export / "fingerprint.pb"]:
            path.unlink(missing_ok=True)  # the fingerprint is of the index that goes here
        for prefix, tensors in zip(prefixes, shards.values(), strict=True):
            names, whole = list(tensors), [""] * len(tensors)
            tf.raw_ops.SaveV2(
                prefix=prefix,
                tensor_names=names,
                shape_and_slices=whole,
                tensors=[*tensors.values()],
            )
        if filecmp.cmp(link, shard := folder / "frozen.data-00000-of-00001", shallow=False):
            link.replace(shard)
    tf.raw_ops.MergeV2Checkpoints(
        checkpoint_prefixes=prefixes,
        destination_prefix=str(folder / "variables"),
        delete_old_dirs=False,
    )


def _bytes(contents: bytes) -> tf.Tensor:
    return tf.io.decode_raw(contents, tf.uint8)
