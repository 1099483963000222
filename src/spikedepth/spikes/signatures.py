"""The first bytes of other formats. A .dat has none of its own, so anything could be mistaken for one."""

import re

HEAD_BYTES = 1024
VIDEO = "a video"
JPEG = "a JPEG image"
PNG = "a PNG image"

_SIGNATURES = {
    VIDEO: (
        rb"\x1a\x45\xdf\xa3|....(ftyp|moov|mdat|wide)|RIFF....(AVI |WEBP)|FLV\x01|OggS|YUV4MPEG2|nut/multi|GIF8[79]a"
        rb"|\x30\x26\xb2\x75|\x00\x00\x01\xba[\x21\x44]|\x00\x00\x00\x01(\x67[\x42\x4d\x64\xf4]|\x40\x01\x0c)"
        rb"|\x47\x40.{186}(\x47[\x00-\x5f].{186}){3}"
    ),
    JPEG: rb"\xff\xd8\xff[\xdb\xe0-\xe2\xee]|\xff\xd8\xff\xfe\x00",
    PNG: rb"\x89PNG\r\n",
    "a NumPy array (.npy)": rb"\x93NUMPY",
    "a zip archive, such as NumPy's .npz": rb"PK\x03\x04",
    "an HDF5 file (.h5)": rb"\x89HDF\r\n",
    "compressed": rb"\x1f\x8b\x08[\x00\x08]|\xfd7zXZ|\x28\xb5\x2f\xfd|BZh.1AY",
    "an event camera's recording": rb"#!AER-DAT|% ([Dd]at|Ver|cam|evt)",
    "a Python pickle": rb"\x80[\x04\x05]\x95....\x00{4}|\x80[\x02\x03](cnumpy|}q)",
}


def other_format(head: bytes) -> str | None:
    """What an input that starts with these `HEAD_BYTES` is, if it is known not to be raw spikes."""
    return next((kind for kind, pattern in _SIGNATURES.items() if re.match(pattern, head, re.DOTALL)), None)
