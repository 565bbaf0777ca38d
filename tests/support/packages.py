"""Shared libraries and wheels laid out as TensorFlow's are, without needing a C compiler."""

import base64
import hashlib
import struct
import zipfile
from collections import defaultdict
from itertools import chain

from tf_blackwell import __version__
from tf_blackwell.matrix.catalog import catalog
from tf_blackwell.runtime.startup.at_import import flags
from tf_blackwell.wheels.label import recipe_digest

# What this checkout adds to a retargeted wheel's version, after the GPUs and CUDA.
CODE_LABEL = f".tfb.{__version__}.h{recipe_digest()[:7]}"
LOADS_NATIVE_CODE = "from tensorflow.python import pywrap_tensorflow\n"
TAG = "py3-none-manylinux_2_27_x86_64"
LOAD_ADDRESS = 0x10000
CC_LIBRARY = "tensorflow/libtensorflow_cc.so.2"
BUILD_INFO = (
    "import collections\nbuild_info = collections.OrderedDict(["
    "('cuda_compute_capabilities', ['sm_60', 'sm_70', 'sm_80', 'sm_89', 'compute_90']), "
    "('cuda_version', '12.5.1'), ('is_cuda_build', True)])\n"
)


def library(generated=(), compiled=(), linked=None, pieces=()):
    """`linked` is a fatbin that was device-linked from `pieces`. Bytes are a bare kernel."""
    image = bytearray(64)
    names = bytearray(b"\0")
    headers = [bytes(64)]

    def add(name, data, kind=1, flags=2, entry_size=0):
        image.extend(bytes(-len(image) % 16))
        offset = len(image)
        layout = (len(names), kind, flags, LOAD_ADDRESS + offset, offset, len(data))
        headers.append(struct.pack("<IIQQQQIIQQ", *layout, 0, 0, 8, entry_size))
        names.extend(name.encode() + b"\0")
        image.extend(data)
        return LOAD_ADDRESS + offset

    blobs = [c if isinstance(c, bytes) else c.to_bytes() for c in generated]
    add(".rodata", b"".join(b"other constants." + blob for blob in blobs) + b"the end")
    in_fatbin = [linked, *compiled] if linked else compiled
    address = add(".nv_fatbin", b"".join(c.to_bytes() for c in in_fatbin))
    if pieces:
        add("__nv_relfatbin", b"".join(c.to_bytes() for c in pieces))
    if linked:
        wrapper = add(".nvFatBinSegment", struct.pack("<IIQQ", 0x466243B1, 2, 0, 0), flags=3)
        add(".rela.dyn", struct.pack("<QQq", wrapper + 8, 8, address), kind=4, entry_size=24)
    add(".shstrtab", bytes(names) + b".shstrtab\0", kind=3, flags=0)

    image.extend(bytes(-len(image) % 8))
    table = (len(image), 0, 64, 0, 0, 64, len(headers), len(headers) - 1)
    image[:64] = struct.pack("<16sHHIQQQIHHHHHH", b"\x7fELF\2\1\1", 3, 62, 1, 0, 0, *table)
    return bytes(image) + b"".join(headers)


def hooked_files():
    """Just enough Python for each hook of each profile to apply."""
    files = defaultdict(str, {"tensorflow/__init__.py": LOADS_NATIVE_CODE})
    for function in chain(*catalog().hooks.values()):
        module, _, name = function.partition(":")
        owner, _, name = name.rpartition(".")
        source = f"class {owner}:\n  def {name}(): ...\n" if owner else f"def {name}(): ...\n"
        path = f"tensorflow/python/{module.replace('.', '/')}.py"
        files[path] += source.partition("\n")[2] if f"class {owner}:" in files[path] else source
    files["tensorflow/python/pywrap_tensorflow.py"] = ""
    return {path: source.encode() for path, source in files.items()}


def flag_names():
    """To end the library of a wheel that is to be retargeted."""
    tuning = {release.profile.tuning_flag for release in catalog().tensorflow.values()}
    return "\0".join(["", *flags.ALL, *sorted(tuning), ""]).encode()


def package_files(content):
    return {
        **hooked_files(),
        "tensorflow/python/platform/build_info.py": BUILD_INFO.encode(),
        CC_LIBRARY: content,
    }


def write_folder(root, content):
    for name, data in package_files(content).items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(data)
    return root


def write_wheel(folder, content, version="2.20.0", *, tamper=None):
    """`tamper` changes files after RECORD is made; None removes one."""
    info = f"tensorflow-{version}.dist-info"
    files = package_files(content) | {
        f"{info}/METADATA": (
            f"Metadata-Version: 2.1\nName: tensorflow\nVersion: {version}\n"
            "Requires-Dist: numpy>=1.26.0\nProvides-Extra: and-cuda\n"
            "Requires-Dist: nvidia-cuda-nvcc-cu12 ==12.5.82 ; extra == 'and-cuda'\n"
            "Requires-Dist: nvidia-cudnn-cu12 ==9.3.0.75 ; extra == 'and-cuda'\n"
            "\nVersion: in the description\n"
        ).encode(),
        f"{info}/WHEEL": b"Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: %s\n" % TAG.encode(),
    }
    rows = [f"{name},{record_hash(data)},{len(data)}\n" for name, data in files.items()]
    files[f"{info}/RECORD"] = "".join([*rows, f"{info}/RECORD,,\n"]).encode()
    path = folder / f"tensorflow-{version}-{TAG}.whl"
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in (files | (tamper or {})).items():
            if data is not None:
                archive.writestr(name, data)
    return path


def record_hash(data):
    return "sha256=" + base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")
