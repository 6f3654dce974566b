"""Exports, engines and timings on disk. Safe to delete, to share, and to fail to write."""

import hashlib
import logging
import mmap
import os
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from anytime_yolo_ros.files import write_atomically

_log = logging.getLogger(__name__)
_LAYOUT_VERSION = 6  # Raise it when the same key would now give different content.
_CHECKSUM_BYTES = 4
_FOLDER_DIGITS = 16
MAX_BYTES = 2 * 10**9  # For all weights files together.
# Pruning frees this share of the limit, and a process writes no more than that before it prunes
# again. So the dozens of writes in a start need not each scan the folder.
_SPARE_SHARE = 0.1


class Cache:
    """Entries for one weights file. A key is any value whose repr says all that shapes it."""

    def __init__(self, weights_sha256: str) -> None:
        root = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser()
        self.folder = root / "anytime_yolo_ros" / weights_sha256[:_FOLDER_DIGITS]
        self.writable = True  # Until a write has failed.
        self._spare_bytes = 0.0

    def __getstate__(self) -> dict[str, object]:
        """A child process must make its own room: this one never hears what it has written."""
        return {**vars(self), "_spare_bytes": 0.0}

    def get(self, kind: str, key: object, make: Callable[[], bytes]) -> bytes:
        content = self.read(kind, key)
        if content is None:
            content = make()
            self.write(kind, key, content)
        return content

    def has(self, kind: str, key: object) -> bool:
        return os.access(self._path(kind, key), os.R_OK)

    def read(self, kind: str, key: object) -> bytes | None:
        content = self.map(kind, key)
        return None if content is None else content[:]

    def map(self, kind: str, key: object) -> mmap.mmap | None:
        """An entry whose pages take memory only once they are used. It outlives its file."""
        path = self._path(kind, key)
        try:
            with path.open("rb") as file:
                content = _map_if_intact(file)
        except OSError:
            return None
        if content is None:
            _log.warning("%s is damaged and will be made again", path)
        with suppress(OSError):  # The cache may be read-only.
            os.utime(path)  # Marks it as used.
        return content

    def write(self, kind: str, key: object, content: bytes) -> None:
        if not self.writable:
            return
        try:
            write_atomically(self._path(kind, key), content + _checksum(content))
        except OSError as error:
            self.writable = False
            _log.warning("cannot write the cache, so the next start will be slow too: %s", error)
        self._spare_bytes -= len(content) + _CHECKSUM_BYTES
        if self._spare_bytes < 0:
            self._spare_bytes = _SPARE_SHARE * MAX_BYTES
            _prune(self.folder.parent, MAX_BYTES - self._spare_bytes)

    def _path(self, kind: str, key: object) -> Path:
        digest = hashlib.sha256(repr((_LAYOUT_VERSION, key)).encode()).hexdigest()
        return self.folder / f"{digest[:24]}.{kind}"


def _prune(root: Path, kept_bytes: float) -> None:
    """Delete the least recently used entries past that size. Others may be doing the same."""
    entries = []
    with suppress(OSError):  # A folder may vanish under the search.
        for path in root.glob(f"{'[0-9a-f]' * _FOLDER_DIGITS}/*"):
            with suppress(OSError):
                status = path.stat()
                entries.append((status.st_mtime_ns, status.st_size, path))
    total = 0
    for _, size, path in sorted(entries, reverse=True):
        total += size
        if total > kept_bytes:
            with suppress(OSError):
                path.unlink()


def _map_if_intact(file: BinaryIO) -> mmap.mmap | None:
    size = os.fstat(file.fileno()).st_size - _CHECKSUM_BYTES
    if size <= 0:
        return None
    content = mmap.mmap(file.fileno(), size, access=mmap.ACCESS_COPY)
    file.seek(size)
    return content if file.read() == _checksum(content) else None


def _checksum(content: bytes | mmap.mmap) -> bytes:
    return zlib.crc32(content).to_bytes(_CHECKSUM_BYTES, "big")
