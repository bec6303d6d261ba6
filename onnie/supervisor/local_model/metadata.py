"""Reads the key-value header of a GGUF file. The `gguf` package takes seconds over a vocabulary."""

import mmap
import struct
from pathlib import Path
from typing import Any

from onnie.supervisor.errors import StackError

Metadata = dict[str, Any]

_UINT32_TYPE_ID, _STRING_TYPE_ID, _ARRAY_TYPE_ID, _UINT64_TYPE_ID = 4, 8, 9, 10
_SCALAR_STRUCTS = {
    type_id: struct.Struct(f"<{code}")
    for type_id, code in zip([*range(8), 10, 11, 12], "BbHhIif?Qqd", strict=True)
}


def read_metadata(path: Path) -> Metadata:
    try:
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            data.seek(16)  # After the magic number, the version and the tensor count.
            return {
                _read_value(data, _STRING_TYPE_ID): _read_value(
                    data, _read_value(data, _UINT32_TYPE_ID)
                )
                for _ in range(_read_value(data, _UINT64_TYPE_ID))
            }
    except (struct.error, KeyError, ValueError, OverflowError, RecursionError) as error:
        raise StackError(f"{path} is corrupted or incomplete.") from error
    except OSError as error:
        raise StackError(f"Cannot read {path}: {error.strerror}.") from error


def get_token(metadata: Metadata, role: str) -> str:
    """Return the text of the special token `role`, such as "eos", or "" if there is none."""
    try:
        return str(metadata["tokenizer.ggml.tokens"][metadata[f"tokenizer.ggml.{role}_token_id"]])
    except LookupError:
        return ""


def _read_value(data: mmap.mmap, type_id: int) -> Any:
    if type_id == _STRING_TYPE_ID:
        return data.read(_read_value(data, _UINT64_TYPE_ID)).decode(errors="replace")
    if type_id == _ARRAY_TYPE_ID:
        item_type = _read_value(data, _UINT32_TYPE_ID)
        return [_read_value(data, item_type) for _ in range(_read_value(data, _UINT64_TYPE_ID))]
    scalar_struct = _SCALAR_STRUCTS[type_id]
    return scalar_struct.unpack(data.read(scalar_struct.size))[0]
