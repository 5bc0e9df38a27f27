"""Replacing several files of one folder as a single step.

The new files are written into a draft folder, and one rename commits it. They are then moved into place one by one,
and until that is done a reader takes each from the committed folder if it is still there. Whoever next holds the
lock deletes a draft that was left behind, and finishes a commit.
"""

import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from filelock import FileLock, Timeout

from kinrl.errors import InputError
from kinrl.files import flush

Contents = TypeVar("Contents")

_LOCK, _DRAFT, _COMMITTED = ".kinrl-lock", ".kinrl-draft", ".kinrl-committed"


@contextmanager
def locked(folder: Path, on_wait: Callable[[], None] = lambda: None) -> Iterator[None]:
    """Wait to be the folder's only writer. A thread may nest these, and the system frees a dead process's lock."""
    lock = FileLock(folder.resolve() / _LOCK, is_singleton=True)
    try:
        held = lock.acquire(blocking=False)
    except Timeout:
        on_wait()
        held = lock.acquire()
    with held:
        try:
            _settle(folder)
            yield
        finally:
            if lock.lock_counter == 1:
                # A waiter notices that the file it locked is gone, and tries again. Windows deletes it on release.
                with suppress(OSError):
                    (folder / _LOCK).unlink()


@contextmanager
def transaction(folder: Path) -> Iterator[Path]:
    """Yield an empty folder, whose files all replace those of `folder` if the block ends well."""
    with locked(folder):
        draft = folder / _DRAFT
        draft.mkdir()
        try:
            yield draft
            for path in (*draft.iterdir(), draft):
                flush(path)
            draft.rename(folder / _COMMITTED)
        finally:
            _settle(folder)


def committed_path(folder: Path, name: str) -> Path:
    return pending if (pending := folder / _COMMITTED / name).exists() else folder / name


def read_committed(folder: Path, name: str, read: Callable[[Path], Contents]) -> Contents:
    """Read the latest committed version of a file, with no need to lock or write."""
    pending = folder / _COMMITTED / name
    if pending.exists():
        try:
            return read(pending)
        except (InputError, OSError):
            if pending.exists():
                raise
    return read(folder / name)


def recover(folder: Path) -> None:
    """Clear up after a writer that was killed, unless another is at work or the folder is read-only."""

    def give_up() -> None:
        raise BlockingIOError

    with suppress(OSError):
        if any((folder / name).exists() for name in (_LOCK, _DRAFT, _COMMITTED)):
            with locked(folder, give_up):
                pass


def _settle(folder: Path) -> None:
    if (draft := folder / _DRAFT).exists():
        shutil.rmtree(draft)
    if (committed := folder / _COMMITTED).exists():
        flush(folder)
        for path in sorted(committed.iterdir()):
            path.replace(folder / path.name)
        flush(folder)
        committed.rmdir()
