"""Runs an export as TF-Serving does: the C++ loader, with XLA disabled, and no Python TensorFlow.

Standard input is a JSON object; see `main`. It prints the output strings as JSON.
"""

import ctypes
import json
import sys
from ctypes import byref, c_char_p, c_int, c_int64, c_size_t, c_void_p
from importlib.util import find_spec
from pathlib import Path

STRING, STRING_BYTES = 7, 24


class Port(ctypes.Structure):
    _fields_ = [("operation", c_void_p), ("index", c_int)]


def main(export, articles, input_name, output_name):
    home = Path(find_spec("tensorflow").origin).parent
    ctypes.CDLL(str(home / "libtensorflow_framework.so.2"), ctypes.RTLD_GLOBAL)
    library = ctypes.CDLL(str(home / "libtensorflow_cc.so.2"), ctypes.RTLD_GLOBAL)
    library._ZN10tensorflow21DisableXlaCompilationEv()

    def call(name, *arguments, returns=c_void_p):
        function = getattr(library, name)
        function.restype = returns
        result = function(*arguments)
        return c_void_p(result) if returns is c_void_p else result

    status = call("TF_NewStatus")

    def checked(name, *arguments):
        result = call(name, *arguments, status)
        if call("TF_GetCode", status, returns=c_int):
            sys.exit(call("TF_Message", status, returns=c_char_p).decode())
        return result

    def port(name):
        operation, index = name.split(":")
        return byref(Port(call("TF_GraphOperationByName", graph, operation.encode()), int(index)))

    text_ops = Path(find_spec("tensorflow_text").origin).parent / "python" / "ops"
    for name in ("_regex_split_ops.so", "_normalize_ops.so", "_sentencepiece_tokenizer.so"):
        checked("TF_LoadLibrary", bytes(text_ops / name))
    graph, options, tags = (
        call("TF_NewGraph"),
        call("TF_NewSessionOptions"),
        (c_char_p * 1)(b"serve"),
    )
    session = checked(
        "TF_LoadSessionFromSavedModel", options, None, export.encode(), tags, 1, graph, None
    )

    count = len(articles)
    tensor = call(
        "TF_AllocateTensor", STRING, (c_int64 * 1)(count), 1, c_size_t(count * STRING_BYTES)
    )

    def strings(tensor):
        return [
            c_void_p(call("TF_TensorData", tensor).value + i * STRING_BYTES) for i in range(count)
        ]

    for slot, article in zip(strings(tensor), map(str.encode, articles), strict=True):
        call("TF_StringInit", slot)
        call("TF_StringCopy", slot, article, c_size_t(len(article)))
    result = c_void_p()
    feeds, fetches = (port(input_name), byref(tensor), 1), (port(output_name), byref(result), 1)
    checked("TF_SessionRun", session, None, *feeds, *fetches, None, 0, None)
    texts = [
        ctypes.string_at(
            call("TF_StringGetDataPointer", slot), call("TF_StringGetSize", slot, returns=c_size_t)
        )
        for slot in strings(result)
    ]
    assert not {"tensorflow", "tfsumm"} & set(sys.modules)
    print(json.dumps([text.decode() for text in texts]))


if __name__ == "__main__":
    main(**json.load(sys.stdin))
