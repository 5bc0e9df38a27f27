"""Records and their arrays in one zip file: JSON and `.npy` members, and never a pickle."""

import json
import zipfile
import zlib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from kinrl import formats
from kinrl.errors import InputError
from kinrl.logs.paging import hand_back_pages
from kinrl.storage.migrations import migrated

_MOST_DEFLATED = 16 * 2**20
"""Bytes of one array. Compressing those of a large log would take a quarter of the whole fit's time."""
_INDEX = "index.json"
_MAX_INDEX_BYTES = 1 << 30


class Record:
    """How one class is stored. The stored names are the format; the class and its attributes may be renamed."""

    def __init__(self, kind: str, build: type, names: str, *, optional: bool = False, **renamed: str) -> None:
        """`names` are stored as the attribute is spelled; `renamed` maps other stored names to their attributes.

        If they are `optional`, one that a file lacks has its default.
        """
        self.kind, self.build, self.optional = kind, build, optional
        self.attributes = {name: name for name in names.split()} | renamed


def write_archive(path: Path, contents: Any, records: Iterable[Record] = ()) -> None:
    writer = _Writer(records)
    index = json.dumps({"format": formats.ARCHIVE, "contents": writer.packed(contents)})
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr(_member(_INDEX), index)
        for number, array in writer.arrays.values():
            with archive.open(_member(f"{number}.npy", array.nbytes), "w", force_zip64=True) as stream:
                np.lib.format.write_array(stream, array, allow_pickle=False)
            hand_back_pages()


def read_archive(path: Path, records: Iterable[Record] = ()) -> Any:
    """Only the listed records can be built."""
    try:
        with zipfile.ZipFile(path) as archive:
            if archive.getinfo(_INDEX).file_size > _MAX_INDEX_BYTES:
                raise ValueError("the index is too large")
            index = json.loads(archive.read(_INDEX))
            if index["format"] > formats.ARCHIVE:
                raise InputError(
                    f"{path} has format {index['format']}, and this kinrl reads up to {formats.ARCHIVE}. Upgrade kinrl."
                )
            return _Reader(archive, records, index["format"]).unpacked(index["contents"])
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


def _member(name: str, size: int = 0) -> zipfile.ZipInfo:
    """Without a date, so that the same fit gives the same bytes."""
    member = zipfile.ZipInfo(name)
    member.compress_type = zipfile.ZIP_DEFLATED if size <= _MOST_DEFLATED else zipfile.ZIP_STORED
    return member


class _Writer:
    def __init__(self, records: Iterable[Record]) -> None:
        self.records = {record.build: record for record in records}
        self.arrays: dict[int, tuple[int, np.ndarray]] = {}

    def packed(self, value: Any) -> Any:
        if isinstance(value, np.ndarray):
            return {"array": self.arrays.setdefault(id(value), (len(self.arrays), value))[0]}
        if record := self.records.get(type(value)):
            fields = {name: self.packed(getattr(value, attribute)) for name, attribute in record.attributes.items()}
            return {"kind": record.kind, "fields": fields}
        if isinstance(value, Mapping):
            return {"dict": {key: self.packed(item) for key, item in value.items()}}
        if isinstance(value, tuple | list):
            return [self.packed(item) for item in value]
        if isinstance(value, np.generic):
            return value.item()
        if value is None or isinstance(value, str | int | float):
            return value
        raise InputError(
            f"A {type(value).__name__} is code, and kinrl saves only data. "
            "To save a policy from a learner of your own, fit with leaves=N, which gives a tree."
        )


class _Reader:
    def __init__(self, archive: zipfile.ZipFile, records: Iterable[Record], version: int) -> None:
        self.archive, self.version = archive, version
        self.records = {record.kind: record for record in records}
        self.arrays: dict[int, np.ndarray] = {}

    def unpacked(self, stored: Any) -> Any:
        match stored:
            case {"array": int(number)}:
                return self._array(number)
            case {"kind": str(kind), "fields": dict(fields)}:
                record, fields = self.records[kind], migrated(kind, fields, self.version)
                wanted = fields.keys() & record.attributes.keys() if record.optional else record.attributes.keys()
                if differing := fields.keys() ^ wanted:
                    raise ValueError(f"{kind} has the wrong fields: {', '.join(sorted(differing))}")
                return record.build(**{record.attributes[name]: self.unpacked(item) for name, item in fields.items()})
            case {"dict": dict(values)}:
                return {key: self.unpacked(item) for key, item in values.items()}
            case list():
                return tuple(map(self.unpacked, stored))
        return stored

    def _array(self, number: int) -> np.ndarray:
        if number not in self.arrays:
            with self.archive.open(f"{number}.npy") as stream:
                self.arrays[number] = np.lib.format.read_array(stream, allow_pickle=False)
                stream.read()  # The checksum is tested at the end of the member.
        return self.arrays[number]
