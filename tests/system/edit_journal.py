"""Changes a stopped sidecar's journal through the RocksDB library that the sidecar uses.

It is a program of its own, since that library may need a newer C++ runtime than pytest has loaded.
Usage: edit_journal.py LIBRARY DATABASE [KEY | KEY=VALUE]..., in hex. A key alone is deleted.
"""

import ctypes
import sys


def sized(digits):
    data = bytes.fromhex(digits)
    return data, ctypes.c_size_t(len(data))


def edit(library, path, *changes):
    rocks = ctypes.CDLL(library)

    def call(name, *arguments):
        function, failure = getattr(rocks, f"rocksdb_{name}"), ctypes.c_char_p()
        function.restype = ctypes.c_void_p
        result = function(*arguments, ctypes.byref(failure))
        assert failure.value is None, failure.value
        return ctypes.c_void_p(result)

    options = call("writeoptions_create")
    database = call("open", call("options_create"), path.encode())
    for change in changes:
        key, is_put, value = change.partition("=")
        if is_put:
            call("put", database, options, *sized(key), *sized(value))
        else:
            call("delete", database, options, *sized(key))
    call("close", database)


if __name__ == "__main__":
    edit(*sys.argv[1:])
