"""A file or folder, on a local disk or in an object store."""

from __future__ import annotations

import os
import posixpath
import re
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeGuard
from urllib.parse import quote, unquote

from pyarrow import fs

from pope_spark.errors import InputError
from pope_spark.files.schemes import Scheme, scheme_named
from pope_spark.options.kinds import PathLike

#: One letter is a drive. Hadoop and Databricks also write a single slash, as in `dbfs:/pope`.
_URL = re.compile(r"([A-Za-z][A-Za-z0-9+.-]+):(?://([^/]*)|(?=/))(.*)", re.DOTALL)
_CATALOG = "catalog:"
_COMPRESSION_SUFFIX = re.compile(r"\.(gz|bz2|xz|zst)$", re.IGNORECASE)


@dataclass(frozen=True, order=True)
class Location:
    """A path that works the same on a local disk, in an object store and in a catalog.

    `root` is empty for a local path, and otherwise like `s3://bucket`. `path` is absolute and never percent-encoded. In
    a catalog, `path` is the name of a schema.
    """

    root: str
    path: str
    listed_size: int | None = field(default=None, compare=False, repr=False)

    @classmethod
    def parse(cls, given: PathLike | Location) -> Location:
        """Parse a user's path or URL. A relative path starts at the working directory."""
        if isinstance(given, Location):
            return given
        text = os.fspath(given)
        if not text:
            raise InputError("A path is empty. Is a variable in the command unset?")
        if text.startswith(_CATALOG):
            return cls(_CATALOG, text.removeprefix(_CATALOG))
        if text.startswith("file:/"):
            text = unquote(re.sub(r"^file:(//(localhost)?(?=/))?", "", text))
        url = _URL.fullmatch(text)
        if not url:
            return cls("", os.path.abspath(os.path.expanduser(text)))
        scheme, authority, path = url.groups("")
        if re.match(r"[^/@]*:(?![0-9]{1,5}/)[^@]*@", authority + path):  # a secret may hold slashes, a port not
            raise InputError(f"A {scheme}:// path holds credentials. Remove them, and set them in the environment.")
        if not authority and not scheme_named(scheme.lower()).has_folders:
            raise InputError(f"{text} names no bucket. Write it as {scheme}://bucket/path.")
        return cls(f"{scheme.lower()}://{authority}", posixpath.normpath("/" + path.lstrip("/")))

    def __str__(self) -> str:
        return self.root.removesuffix("//") + self.path

    def __truediv__(self, name: str) -> Location:
        return Location(self.root, posixpath.normpath(posixpath.join(self.path, name)))

    @property
    def name(self) -> str:
        return posixpath.basename(self.path)

    @property
    def parent(self) -> Location:
        return Location(self.root, posixpath.dirname(self.path))

    @property
    def is_local(self) -> bool:
        return not self.root

    @property
    def scheme(self) -> Scheme:
        return scheme_named(self.root.partition(":")[0] or "file")

    @property
    def suffix(self) -> str:
        """Return the extension in lower case, ignoring a compression's: `.csv` for `a.CSV.gz`."""
        return posixpath.splitext(without_compression_suffix(self.name))[1].lower()

    @property
    def has_gzip_name(self) -> bool:
        """Return whether the engines take the file for gzip, the one compression that both of them read."""
        return self.name.endswith(".gz")

    @property
    def hadoop_path(self) -> str:
        """Return the path as Spark's Hadoop file systems expect it."""
        if self.is_local and self.path.startswith("/Volumes/"):  # Databricks refuses these under `file:`
            return self.path
        if self.root.endswith("//"):
            return str(self)
        return f"{self.scheme.names[-1]}://{self.root.partition('://')[2]}{self.path}"

    @property
    def uri(self) -> str:
        """Return the percent-encoded URI that Sail and `deltalake` expect."""
        if self.is_local:
            return Path(self.path).as_uri()
        return f"{self.scheme.names[0]}://{self.root.partition('://')[2]}{quote(self.path)}"

    @property
    def filesystem(self) -> Any:
        return self._connection[0]

    @property
    def fs_path(self) -> str:
        """Return the path as `filesystem` expects it."""
        return (self._connection[1] + self.path).rstrip("/") or "/"

    def info(self) -> Any:
        return self.filesystem.get_file_info(self.fs_path)

    def exists(self) -> bool:
        return bool(self.info().type != fs.FileType.NotFound)

    def is_dir(self) -> bool:
        return bool(self.info().type == fs.FileType.Directory)

    def size(self) -> int:
        return int(self.info().size) if self.listed_size is None else self.listed_size

    def children(self) -> list[Location]:
        """Return the entries directly in this folder, sorted. A missing folder has none."""
        return sorted(self._located(info) for info in self._list(recursive=False))

    def walk(self) -> list[Location]:
        """Return every file below this folder, including hidden ones, sorted."""
        return sorted(self._located(info) for info in self._list(recursive=True) if info.is_file)

    def open(self) -> Any:
        """Open the file as seekable bytes, without decompressing it."""
        return self.filesystem.open_input_file(self.fs_path)

    def open_input(self) -> Any:
        """Open a file that the user named, and raise InputError if that fails."""
        try:
            return self.open()
        except FileNotFoundError:
            raise InputError(f"{self}: no such file. Check the path.") from None
        except OSError as error:
            if self.is_dir():
                raise InputError(f"{self} is a folder, but a file is needed here.") from None
            raise InputError(f"{self}: cannot be read ({error}).") from error

    def create(self) -> Any:
        """Open a binary stream that replaces this file, creating its folder if needed."""
        self.parent.make_dir()
        return self.filesystem.open_output_stream(self.fs_path, compression=None)

    def make_dir(self) -> None:
        if self.scheme.has_folders:
            self.filesystem.create_dir(self.fs_path, recursive=True)

    def remove(self) -> None:
        """Delete this file or folder, if it is there."""
        kind = self.info().type
        if kind == fs.FileType.Directory:
            self.filesystem.delete_dir(self.fs_path)
        elif kind == fs.FileType.File:
            self.filesystem.delete_file(self.fs_path)

    @property
    def _connection(self) -> tuple[Any, str]:
        return _connect(self.root, self.scheme, tuple(self.scheme.object_store_options().values()))

    def _list(self, recursive: bool) -> list[Any]:
        selector = fs.FileSelector(self.fs_path, allow_not_found=True, recursive=recursive)
        return list(self.filesystem.get_file_info(selector))

    def _located(self, info: Any) -> Location:
        return Location(self.root, info.path[len(self._connection[1]) :], info.size)


def without_compression_suffix(name: str) -> str:
    return _COMPRESSION_SUFFIX.sub("", name)


def has_scheme(text: str) -> bool:
    return bool(_URL.match(text)) or text.startswith(_CATALOG)


def is_path(given: object) -> TypeGuard[PathLike | Location]:
    return isinstance(given, str | os.PathLike | Location)


@lru_cache(maxsize=16)
def _connect(root: str, scheme: Scheme, _options: tuple[str, ...]) -> tuple[Any, str]:
    try:
        return scheme.connect(root)
    except (OSError, ValueError) as error:
        raise InputError(f"{root}: cannot open this storage ({error}). Use a local, mounted or s3:// path.") from error
