"""Writing into an export what it takes to use it without its run."""

import functools
import zlib
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from tfgcnn.base.version import VERSION
from tfgcnn.engine.trained import TrainedModel
from tfgcnn.inference.onnx_file import METADATA_KEY, PRODUCER, ROLES_KEY, checksum_entry
from tfgcnn.inference.roles import RoleTable
from tfgcnn.tasks.classify.roles import roles_of

if TYPE_CHECKING:
    import onnx

# The planes that have characters. One code point stands for each gap after them.
_CODES = (range(0x40001), range(0xE0000, 0xF0001))


def onnx_bytes(proto: "onnx.ModelProto", model: TrainedModel, settings: Mapping[str, Any]) -> bytes:
    """Adds the metadata to `proto`, and returns the whole file, which ends with its checksum."""
    proto.producer_name, proto.producer_version = PRODUCER, VERSION
    metadata = model.metadata(**settings)
    entries = {entry.key: entry.value for entry in proto.metadata_props}
    entries[METADATA_KEY] = metadata.to_json()
    entries[ROLES_KEY] = _role_table(metadata.tokens == "whitespace").to_json()
    del proto.metadata_props[:]
    for key, value in entries.items():
        proto.metadata_props.add(key=key, value=value)
    content = proto.SerializeToString()
    return content + checksum_entry(zlib.crc32(content))


@functools.cache
def _role_table(at_whitespace: bool) -> RoleTable:
    if at_whitespace:  # It splits only at ASCII's.
        return RoleTable.of(roles_of(map(chr, range(0x81)), "whitespace"))
    return RoleTable.of(roles_of((chr(code) for codes in _CODES for code in codes), "word"))
