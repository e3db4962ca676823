"""Reading selected top-level values from the header of a DICOM file.

pydicom spends most of a listing on elements that it then discards. `scan_values` skips them in
the little-endian single-frame files that make up nearly all exports, and pydicom converts the rest.
"""

import struct
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

from pydicom import Dataset, uid
from pydicom.charset import convert_encodings
from pydicom.dataelem import RawDataElement, convert_raw_data_element
from pydicom.multival import MultiValue
from pydicom.tag import Tag
from pydicom.valuerep import EXPLICIT_VR_LENGTH_16, EXPLICIT_VR_LENGTH_32

BUFFER_SIZES = (2**14, 2**18)  # the second is for headers with large private elements
PREAMBLE_SIZE = 132
SHORT_VRS = {vr.value.encode() for vr in EXPLICIT_VR_LENGTH_16}
LONG_VRS = {vr.value.encode() for vr in EXPLICIT_VR_LENGTH_32}
UNDEFINED_LENGTH = 0xFFFFFFFF
TRANSFER_SYNTAX_TAG, CHARACTER_SET_TAG = 0x00020010, 0x00080005
FUNCTIONAL_GROUPS_TAG, PIXEL_DATA_TAG = 0x52009229, 0x7FE00010
SEQUENCE_END_TAG, ITEM_TAG = 0xFFFEE0DD, 0xFFFEE000
UNSCANNED_SYNTAXES = {
    uid.ExplicitVRBigEndian.encode(),
    uid.DeflatedExplicitVRLittleEndian.encode(),
}

type RawElements = dict[int, tuple[bytes | None, bytes]]  # VR and value by tag


def scan_values(path: Path, keywords: Mapping[int, str]) -> dict[str, Any] | None:
    """Return what `get_values` would, or None unless `path` is a plain single-frame image."""
    with path.open("rb", buffering=0) as stream:
        data = b""
        for size in BUFFER_SIZES:
            data += stream.read(size)
            with suppress(struct.error):  # the buffer ends before the pixel data
                if not (elements := _scan_elements(data, keywords)):
                    return None
                character_set = elements.pop(CHARACTER_SET_TAG, (None, b""))[1]
                return {
                    keywords[tag]: _convert_element(tag, vr, value, character_set)
                    for tag, (vr, value) in elements.items()
                }
    return None


def get_values(dataset: Dataset, keywords: Mapping[int, str]) -> dict[str, Any]:
    """Return the values of the tags in `keywords`, by keyword. An invalid value is None."""
    return {
        keyword: _get_valid_value(lambda: dataset[tag].value)  # noqa: B023
        for tag, keyword in keywords.items()
        if tag in dataset
    }


def make_hashable(value: Any) -> Any:
    """Convert a pydicom `value` to a number, a string, bytes, None, or a tuple of these."""
    if isinstance(value, MultiValue | list):
        return tuple(map(make_hashable, value))
    if isinstance(value, float):
        return float(value)  # pydicom's subclass also holds the text
    return value if value is None or isinstance(value, int | bytes) else str(value)


def _scan_elements(data: bytes, keywords: Mapping[int, str]) -> RawElements | None:
    if data[PREAMBLE_SIZE - 4 : PREAMBLE_SIZE] != b"DICM":
        return None
    unpack_header, unpack_length = (struct.Struct(f).unpack_from for f in ("<HH2sH", "<L"))
    elements: RawElements = {}
    offset, depth, is_implicit = PREAMBLE_SIZE, 0, False
    while True:
        group, number, vr, length = unpack_header(data, offset)
        tag = group << 16 | number
        offset += 8
        if group == 0xFFFE or (is_implicit and group != 2):
            vr, (length,) = None, unpack_length(data, offset - 4)
        elif vr not in SHORT_VRS:
            if vr not in LONG_VRS:
                return None
            (length,) = unpack_length(data, offset)
            offset += 4
        if depth:
            depth -= tag == SEQUENCE_END_TAG
        elif tag >= FUNCTIONAL_GROUPS_TAG and (group == 0x5200 or tag >= PIXEL_DATA_TAG):
            return elements if tag == PIXEL_DATA_TAG else None
        elif length != UNDEFINED_LENGTH and (tag in keywords or tag == CHARACTER_SET_TAG):
            elements[tag] = vr, data[offset : offset + length]
        elif tag == TRANSFER_SYNTAX_TAG:
            syntax = data[offset : offset + length].rstrip(b"\0 ")
            if syntax in UNSCANNED_SYNTAXES:
                return None
            is_implicit = syntax == uid.ImplicitVRLittleEndian.encode()
        if length == UNDEFINED_LENGTH:
            depth += tag != ITEM_TAG
        else:
            offset += length


@lru_cache(2**12)  # the files of a series share most values
def _convert_element(tag: int, vr: bytes | None, value: bytes, character_set: bytes) -> Any:
    def convert_value() -> Any:
        raw = RawDataElement(
            Tag(tag), vr.decode() if vr else None, len(value), value, 0, not vr, True
        )
        encodings = convert_encodings(character_set.decode().strip("\0 ").split("\\"))
        return convert_raw_data_element(raw, encoding=encodings).value

    return _get_valid_value(convert_value)


def _get_valid_value(get_value: Callable[[], Any]) -> Any:
    try:
        return make_hashable(get_value())
    except Exception:  # each VR's converter raises its own exception types
        return None
