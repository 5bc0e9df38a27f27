"""Frozen dataclasses and their arrays in one zip file: JSON and `.npy` members, and never a pickle."""

import json
import zipfile
import zlib
from collections.abc import Iterable, Mapping
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any

import numpy as np

from kinrl.errors import InputError

FORMAT = 1
_INDEX = "index.json"
_MAX_INDEX_BYTES = 1 << 30


def write_archive(path: Path, contents: Any) -> None:
    arrays: dict[int, tuple[int, np.ndarray]] = {}
    index = json.dumps({"format": FORMAT, "contents": _packed(contents, arrays)})
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr(_member(_INDEX), index)
        for number, array in arrays.values():
            with archive.open(_member(f"{number}.npy"), "w", force_zip64=True) as stream:
                np.lib.format.write_array(stream, array, allow_pickle=False)


def read_archive(path: Path, kinds: Iterable[type] = ()) -> Any:
    """Only the listed dataclasses can be built."""
    by_name = {kind.__name__: kind for kind in kinds}
    try:
        with zipfile.ZipFile(path) as archive:
            if archive.getinfo(_INDEX).file_size > _MAX_INDEX_BYTES:
                raise ValueError("the index is too large")
            index = json.loads(archive.read(_INDEX))
            if index["format"] > FORMAT:
                raise InputError(
                    f"{path} has format {index['format']}, and this kinrl reads up to {FORMAT}. Upgrade kinrl."
                )
            return _unpacked(index["contents"], archive, by_name)
    except InputError:
        raise
    except (
        zipfile.BadZipFile,
        zlib.error,
        EOFError,
        LookupError,
        TypeError,
        ValueError,
        RuntimeError,
        MemoryError,
        OSError,
    ) as error:
        raise InputError(f"{path} is damaged ({error}). Restore it from a copy, or fit again.") from error


def _member(name: str) -> zipfile.ZipInfo:
    """Without a date, so that the same fit gives the same bytes."""
    member = zipfile.ZipInfo(name)
    member.compress_type = zipfile.ZIP_DEFLATED
    return member


def _packed(value: Any, arrays: dict[int, tuple[int, np.ndarray]]) -> Any:
    if isinstance(value, np.ndarray):
        return {"array": arrays.setdefault(id(value), (len(arrays), value))[0]}
    if is_dataclass(value):
        return {
            "kind": type(value).__name__,
            "fields": {field.name: _packed(getattr(value, field.name), arrays) for field in fields(value)},
        }
    if isinstance(value, Mapping):
        return {"dict": {key: _packed(item, arrays) for key, item in value.items()}}
    if isinstance(value, tuple | list):
        return [_packed(item, arrays) for item in value]
    return value.item() if isinstance(value, np.generic) else value


def _unpacked(stored: Any, archive: zipfile.ZipFile, kinds: Mapping[str, type]) -> Any:
    match stored:
        case {"array": int(number)}:
            with archive.open(f"{number}.npy") as stream:
                array = np.lib.format.read_array(stream, allow_pickle=False)
                stream.read()  # The checksum is tested at the end of the member.
                return array
        case {"kind": str(kind), "fields": dict(values)}:
            return kinds[kind](**{name: _unpacked(item, archive, kinds) for name, item in values.items()})
        case {"dict": dict(values)}:
            return {key: _unpacked(item, archive, kinds) for key, item in values.items()}
        case list():
            return tuple(_unpacked(item, archive, kinds) for item in stored)
    return stored
