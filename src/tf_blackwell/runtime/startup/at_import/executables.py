"""Decides whether one of XLA's executables can serve another run, and rewrites it for that."""

import json
from typing import Any

from google.protobuf.empty_pb2 import Empty
from google.protobuf.unknown_fields import UnknownFieldSet
from tensorflow.compiler.xla.service.hlo_pb2 import HloModuleProto

# The fields of xla_compilation_cache.proto, for which the wheel has no Python module.
_KEY, _HLO_MODULE, _EXECUTABLE = 1, 2, 3
_KEY_FIELDS = {
    1: "signature_fingerprint",
    2: "cluster_fingerprint",
    3: "device_type",
    4: "prefix",
    5: "compiled_using_pjrt",
}
# The code of these depends on more than the key. XLA gives each compile of a stateful random op
# the next seed of this process, and compiles a collective for the devices that take part.
_STATEFUL_RANDOM = "rng"
_COLLECTIVES = ("all-", "collective-", "reduce-scatter", "replica-", "partition-", "send", "recv")


def for_later_runs(entry: bytes, as_text: bool) -> bytes | None:
    """Return an XlaSerializedCacheEntry as it is to be stored, or None if it must not be.

    Some releases try protobuf's text format first, and log an error if that fails. They get it
    `as_text`, without the HLO module, of which the key has a hash.
    """
    fields = _fields(entry)
    for computation in HloModuleProto.FromString(fields[_HLO_MODULE]).computations:
        for opcode in {instruction.opcode for instruction in computation.instructions}:
            if opcode == _STATEFUL_RANDOM or opcode.startswith(_COLLECTIVES):
                return None
    if not as_text:
        return entry
    key = " ".join(
        f"{_KEY_FIELDS[number]}: {json.dumps(v.decode() if isinstance(v, bytes) else v)}"
        for number, v in _fields(fields[_KEY]).items()
    )
    # These are the only bytes that cannot stand in a string. protobuf's own printer takes seconds.
    code = fields[_EXECUTABLE]
    for byte in b'\\"\n\0':
        code = code.replace(bytes([byte]), b"\\%03o" % byte)
    return b'key { %s } executable: "%s"' % (key.encode(), code)


def _fields(message: bytes) -> dict[int, Any]:
    return {field.field_number: field.data for field in UnknownFieldSet(Empty.FromString(message))}
