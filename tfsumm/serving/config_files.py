"""Reads TF-Serving's configuration files, whose messages its Python package does not ship."""

from pathlib import Path
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format
from google.protobuf import wrappers_pb2 as wrappers

from tfsumm.errors import UserError


def read_message(path: str | Path, messages: dict[str, dict[str, dict[str, str]]]) -> Any:
    """Parses the file as the first of `messages`, which give the type of each of their fields."""
    file = descriptor_pb2.FileDescriptorProto(name="config.proto")
    file.dependency.append(wrappers.DESCRIPTOR.name)
    for name, fields in messages.items():
        message = file.message_type.add(name=name)
        for number, (field, kind) in enumerate(fields.items(), 1):
            message.field.add(name=field, number=number, **kind)
    pool = descriptor_pool.DescriptorPool()
    pool.AddSerializedFile(wrappers.DESCRIPTOR.serialized_pb)
    pool.Add(file)
    empty = message_factory.GetMessageClass(pool.FindMessageTypeByName(next(iter(messages))))()
    try:
        return text_format.Parse(Path(path).read_text(encoding="utf-8-sig"), empty)
    except (text_format.ParseError, UnicodeError) as error:
        raise UserError(f"{path}: {error}") from None
