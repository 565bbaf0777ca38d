"""Checks that end in each way that a real one can."""

import ctypes
import json
import os
import sys
import time

from tf_blackwell.runtime.selftest.check import CheckOutput, require_right


def passes(_):
    print("chatter from an earlier check")
    return CheckOutput(f"{os.getpid()} sees {os.environ.get('CUDA_VISIBLE_DEVICES')}")


def shows_variables(_):
    return CheckOutput(json.dumps(dict(os.environ)))


def miscalculates(_):
    require_right(1 + 1 == 3, "the sum is wrong")


def aborts(_):
    print("LLVM ERROR: PTX version 8.5 does not support target 'sm_103'.", file=sys.stderr)
    os.abort()


def segfaults(_):
    ctypes.string_at(0)


def hangs(_):
    time.sleep(3600)


def exits(_):
    os._exit(0)


def raises(_):
    raise RuntimeError("'cuModuleLoadData(&module, data)' failed with 'CUDA_ERROR_INVALID_PTX'")
