"""Writing files so that neither a failure part-way nor a mistyped name loses what was there before."""

import glob
import os
import secrets
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from kinrl.errors import InputError

PathLike = str | os.PathLike[str]

SAVED_FILES = POLICY, EPISODES, SUMMARY, REPORT = "policy.zip", "episodes.zip", "summary.json", "report.html"
"""What a fit saves. The episodes go in its `private_folder`."""


def private_folder(folder: Path, *, resolved: bool = True) -> Path:
    """The sibling that holds the copy of the log, so that the folder itself can be passed on."""
    folder = folder.resolve() if resolved or folder.name in ("", "..") or folder.is_symlink() else folder
    return folder.with_name(f"{folder.name}.private")


@contextmanager
def naming(path: PathLike) -> Iterator[None]:
    """A full disk is reported without a path."""
    try:
        yield
    except OSError as error:
        if error.filename is not None or isinstance(error, InputError):
            raise
        raise OSError(error.errno or 0, error.strerror or str(error), os.fspath(path)) from error


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a scratch path, with the same suffix, that replaces `path` if the block ends well."""
    target = Path(path)
    target.parent.mkdir(parents=True, exist_ok=True)
    scratch = target.with_name(f".partial-{secrets.token_hex(4)}-{target.name}")
    try:
        with naming(target):
            yield scratch
            flush(scratch)
        scratch.replace(target)
    finally:
        scratch.unlink(missing_ok=True)


def write_text(path: PathLike, text: str) -> None:
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


def flush(path: Path) -> None:
    """Wait until a file, or a folder's list of names, is on the disk."""
    if not path.is_dir():
        with path.open("rb+") as written:
            os.fsync(written.fileno())
        return
    with suppress(OSError):  # Windows and some network file systems cannot do this for a folder.
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def check_folder(folder: Path) -> None:
    """Fail before long work, not after it, if files cannot be made in a folder. It need not exist yet."""
    existing = next(place for place in (folder, *folder.absolute().parents) if os.path.lexists(place))
    if not existing.is_dir():
        raise InputError(f"{existing} is a file, so {folder} cannot be a folder. Give another -o.")
    try:
        tempfile.TemporaryFile(dir=existing).close()
    except OSError as error:
        raise InputError(f"Cannot write in {existing} ({error.strerror}). Give another -o.") from error


def check_output(output: Path | None, *inputs: PathLike | None, fit: Path | None = None) -> None:
    """Fail before long work if a file cannot be written, or would take the place of an input.

    An input is a file, a pattern or a folder of Parquet files. `fit` is the folder of a fit that is read too.
    """
    if output is None:
        return
    if output.is_dir():
        raise InputError(f"{output} is a folder. Give -o the name of a file.")
    # Resolved, since writing makes any missing folder, and `new/../log.csv` then names the log.
    target = output.resolve()
    saved = [*(fit / name for name in SAVED_FILES), private_folder(fit) / EPISODES] if fit else []
    for source in filter(None, (*inputs, *saved)):
        if target.exists() and any(same_file(target, path) for path in _files_of(Path(source).expanduser())):
            raise InputError(f"Writing {output} would overwrite the input {source}. Give another -o.")
    check_folder(output.parent)


def same_file(first: Path, second: Path) -> bool:
    """By identity, so whatever the links and the spelling."""
    first, second = first.resolve(), second.resolve()
    return first.exists() and second.exists() and first.samefile(second)


def _files_of(source: Path) -> list[Path]:
    if not source.exists():
        return [*map(Path, glob.glob(str(source), recursive=True))]  # noqa: PTH207
    if not source.is_dir():
        return [source]
    return [path for path in source.rglob("*") if path.suffix.lower() in (".parquet", ".parq", ".pq")]
