"""Runs SavedModels as TF Serving does: through the C++ loader, with XLA disabled.

This is a script, which imports neither TensorFlow nor the project. Its argument is the folder of
TensorFlow's libraries. It answers pickled (folder, {feed: batch}, fetches) on stdin, on stdout.
"""

import ctypes
import functools
import pickle
import sys
from ctypes import c_char_p, c_int, c_int64, c_size_t, c_void_p

import numpy as np

DTYPES = {1: "float32", 2: "float64", 3: "int32", 4: "uint8", 7: "object", 9: "int64", 10: "bool"}
STRING_SIZE = 24


class Output(ctypes.Structure):
    _fields_ = (("operation", c_void_p), ("index", c_int))


def call(name, *arguments, returns=c_void_p):
    function = getattr(LIBRARY, name)
    function.restype = returns
    result = function(*arguments)
    return c_void_p(result) if returns is c_void_p else result


def checked(name, *arguments):
    status = call("TF_NewStatus")
    result = call(name, *arguments, status)
    if call("TF_GetCode", status, returns=c_int):
        raise RuntimeError(call("TF_Message", status, returns=c_char_p).decode(errors="replace"))
    return result


def to_tensor(array):
    code = next(code for code, name in DTYPES.items() if array.dtype == name)
    size = array.size * STRING_SIZE if array.dtype == object else array.nbytes
    tensor = call("TF_AllocateTensor", code, (c_int64 * array.ndim)(*array.shape), array.ndim, c_size_t(size))
    data = call("TF_TensorData", tensor)
    if array.dtype != object:
        ctypes.memmove(data, array.tobytes(), size)
        return tensor
    for row, text in enumerate(array):
        string = c_void_p(data.value + row * STRING_SIZE)
        call("TF_StringInit", string)
        call("TF_StringCopy", string, text, c_size_t(len(text)))
    return tensor


def to_array(tensor):
    rank = call("TF_NumDims", tensor, returns=c_int)
    shape = [call("TF_Dim", tensor, axis, returns=c_int64) for axis in range(rank)]
    dtype, data = DTYPES[call("TF_TensorType", tensor, returns=c_int)], call("TF_TensorData", tensor)
    if dtype != "object":
        content = ctypes.string_at(data, call("TF_TensorByteSize", tensor, returns=c_size_t))
        return np.frombuffer(content, dtype).reshape(shape)
    strings = [c_void_p(data.value + row * STRING_SIZE) for row in range(np.prod(shape))]
    return np.array([to_bytes(string) for string in strings], object).reshape(shape)


def to_bytes(string):
    size = call("TF_StringGetSize", string, returns=c_size_t)
    return ctypes.string_at(call("TF_StringGetDataPointer", string), size)


@functools.cache
def load(folder):
    graph, options, tags = call("TF_NewGraph"), call("TF_NewSessionOptions"), (c_char_p * 1)(b"serve")
    return graph, checked(
        "TF_LoadSessionFromSavedModel", options, None, folder.encode(), tags, 1, graph, None
    )


def run(folder, feeds, fetches):
    graph, session = load(folder)

    def find(tensor_name):
        operation, index = tensor_name.split(":")
        return Output(call("TF_GraphOperationByName", graph, operation.encode()), int(index))

    count = len(fetches)
    results = (c_void_p * count)()
    fed = len(feeds)
    inputs = (Output * fed)(*map(find, feeds)), (c_void_p * fed)(*map(to_tensor, feeds.values())), fed
    outputs = (Output * count)(*map(find, fetches)), results, count
    checked("TF_SessionRun", session, None, *inputs, *outputs, None, 0, None)
    return [to_array(c_void_p(result)) for result in results]


if __name__ == "__main__":
    ctypes.CDLL(f"{sys.argv[1]}/libtensorflow_framework.so.2", ctypes.RTLD_GLOBAL)
    LIBRARY = ctypes.CDLL(f"{sys.argv[1]}/libtensorflow_cc.so.2", ctypes.RTLD_GLOBAL)
    call("_ZN10tensorflow21DisableXlaCompilationEv")
    while sys.stdin.buffer.peek(1):
        try:
            reply = run(*pickle.load(sys.stdin.buffer))
        except RuntimeError as error:
            reply = error
        assert not {"tensorflow", "keras", "zoo", "export"} & sys.modules.keys()
        pickle.dump(reply, sys.stdout.buffer)
        sys.stdout.buffer.flush()
