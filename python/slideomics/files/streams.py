"""Open a plain or a compressed file as bytes, of which no more than a limit come out."""

import gzip
import io
import lzma
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, cast

from xopen import xopen

from slideomics.errors import InputError
from slideomics.files import PathLike
from slideomics.files.limits import MAX_LINE_BYTES, TABLE, Limit

_BLOCK_BYTES = 1 << 22


def require_file(source: PathLike) -> Path:
    """Refuse anything but the path of a file."""
    if not isinstance(source, str | os.PathLike):
        raise InputError(
            f"give a file's path or a polars frame, not a {type(source).__module__} {type(source).__name__}"
        )
    path = Path(source)
    if not path.is_file():
        raise InputError(f"{path} {'is a folder, not a file' if path.is_dir() else 'does not exist'}")
    return path


def cut_off(path: PathLike, sign: object) -> InputError:
    return InputError(f"{path} is cut off or damaged ({sign}); fetch or save it again")


@contextmanager
def open_bytes(path: Path, limit: Limit = TABLE) -> Iterator[IO[bytes]]:
    require_file(path)
    try:
        with xopen(path, "rb", threads=0) as stream:
            yield cast(IO[bytes], _Limited(stream, path, limit))
    except (EOFError, gzip.BadGzipFile, lzma.LZMAError, zlib.error) as error:
        raise cut_off(path, error) from error


class _Limited(io.BufferedIOBase):
    def __init__(self, stream: IO[bytes], path: Path, limit: Limit) -> None:
        self._stream, self._path, self._limit, self._size = stream, path, limit, 0

    def readable(self) -> bool:
        return True

    def read(self, size: int | None = -1) -> bytes:
        if size is None or size < 0:
            return b"".join(iter(self.read1, b""))
        return self._counted(self._stream.read(size))

    def read1(self, size: int = _BLOCK_BYTES) -> bytes:
        return self.read(size)

    def readline(self, size: int | None = MAX_LINE_BYTES) -> bytes:
        return self._counted(self._stream.readline(size or MAX_LINE_BYTES))

    def _counted(self, block: bytes) -> bytes:
        self._size += len(block)
        self._limit.check(self._path, size=self._size)
        return block
