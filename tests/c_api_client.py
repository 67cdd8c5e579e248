"""Runs an export as TF-Serving does: the C++ loader, with XLA disabled, and no Python TensorFlow.

Standard input is a JSON object; see `main`. It prints each signature's summaries as JSON.
"""

import ctypes
import json
import sys
from ctypes import c_char_p, c_int, c_int64, c_size_t, c_void_p
from importlib.util import find_spec
from pathlib import Path

INT32, STRING, STRING_BYTES = 3, 7, 24


class Port(ctypes.Structure):
    _fields_ = [("operation", c_void_p), ("index", c_int)]


def main(export, calls):
    """Each of `calls` has its `inputs` by tensor name, and the names of all its `outputs`."""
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
        return Port(call("TF_GraphOperationByName", graph, operation.encode()), int(index))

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

    def slot(tensor, index):
        return c_void_p(call("TF_TensorData", tensor).value + index * STRING_BYTES)

    def as_tensor(values):
        kind, size = (STRING, STRING_BYTES) if isinstance(values[0], str) else (INT32, 4)
        shape = (c_int64 * 1)(len(values))
        tensor = call("TF_AllocateTensor", kind, shape, 1, c_size_t(len(values) * size))
        if kind == INT32:
            (c_int * len(values)).from_address(slot(tensor, 0).value)[:] = values
        for index, text in enumerate(map(str.encode, values) if kind == STRING else ()):
            call("TF_StringInit", slot(tensor, index))
            call("TF_StringCopy", slot(tensor, index), text, c_size_t(len(text)))
        return tensor

    def array(kind, items):
        return (kind * len(items))(*items)

    def run(inputs, outputs):
        """Fetches every output, and returns each row's best text in the first."""
        feeds = array(Port, list(map(port, inputs)))
        values = array(c_void_p, list(map(as_tensor, inputs.values())))
        fetches, results = array(Port, list(map(port, outputs))), (c_void_p * len(outputs))()
        arguments = (feeds, values, len(inputs), fetches, results, len(outputs))
        checked("TF_SessionRun", session, None, *arguments, None, 0, None)
        texts = c_void_p(results[0])
        count = call("TF_TensorElementCount", texts, returns=c_int64)
        rows = call("TF_Dim", texts, 0, returns=c_int64)
        return [
            ctypes.string_at(
                call("TF_StringGetDataPointer", slot(texts, index)),
                call("TF_StringGetSize", slot(texts, index), returns=c_size_t),
            ).decode()
            for index in range(0, count, count // rows)
        ]

    summaries = {name: run(**arguments) for name, arguments in calls.items()}
    assert not {"tensorflow", "tfsumm"} & set(sys.modules)
    print(json.dumps(summaries))


if __name__ == "__main__":
    main(**json.load(sys.stdin))
