"""Every file that this project writes goes through here, to a disk or an object store."""

import contextlib
import errno
import functools
import json
import os
import posixpath
import re
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, TypeVar
from urllib.parse import parse_qsl, urlencode, urlsplit

import pyarrow as pa
from pyarrow import fs

from line_spark.errors import InputError, redact

_PUBLIC_QUERY = ("endpoint_override", "scheme", "region")
_REMOTE_REQUESTS, _S3_ATTEMPTS = 16, 7
_LARGEST_S3_COPY = 5 * 2**30  # bytes; S3 renames by copying

Item = TypeVar("Item")
Result = TypeVar("Result")


@functools.cache
def _connect(root: str) -> tuple[fs.FileSystem, str]:
    if "://" not in root:
        return fs.LocalFileSystem(), root
    try:
        filesystem, path = fs.FileSystem.from_uri(re.sub(r"^s3[an]://", "s3://", root))
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:  # an OSError may pass
        raise InputError(redact(f"Cannot open {root}: {error}")) from None
    if filesystem.type_name == "s3":  # pickling is the one public way to read its options
        rebuild, (options,) = filesystem.__reduce__()
        retries = fs.AwsStandardS3RetryStrategy(_S3_ATTEMPTS)  # with back-off
        filesystem = rebuild(options | {"retry_strategy": retries})
    return filesystem, path


@dataclass(frozen=True, repr=False)
class Location:
    """A file or folder. It can be pickled, so tasks take it as an argument."""

    root: str
    relative: str = ""

    @classmethod
    def of(cls, path: "str | os.PathLike[str]") -> "Location":
        text = re.sub(r"^file:(//(localhost)?)?(?=/)", "", os.fspath(path))
        if half_uri := re.match(r"(\w[\w+.-]+):/(?!/)", text):
            raise InputError(
                f"{redact(text)} is neither a local path nor a full URI. Write "
                f"{half_uri[1]}://HOST/PATH, or the path at which that storage is mounted."
            )
        return cls(text if "://" in text else os.path.abspath(text))

    def __truediv__(self, name: str) -> "Location":
        return Location(self.root, posixpath.join(self.relative, name))

    def __repr__(self) -> str:
        """The address, without secrets."""
        root = self.root
        if not self.is_local:
            root = redact(root).replace("***@", "").removesuffix("?***")
        return posixpath.join(root, self.relative).rstrip("/") or "/"

    @property
    def address(self) -> str:
        """The address, with any secrets."""
        root, mark, query = (self.root, "", "") if self.is_local else self.root.partition("?")
        return (posixpath.join(root, self.relative).rstrip("/") or "/") + mark + query

    @property
    def public_address(self) -> str:
        """The address without secrets, but with what it takes to find the server."""
        query = [] if self.is_local else parse_qsl(urlsplit(self.root).query)
        kept = urlencode([(key, value) for key, value in query if key in _PUBLIC_QUERY])
        return f"{self}?{kept}" if kept else str(self)

    @property
    def is_local(self) -> bool:
        return "://" not in self.root

    @property
    def replaces_atomically(self) -> bool:
        """On HDFS, pyarrow deletes a file and then renames another. On Azure, it may not rename."""
        return self.is_local or bool(re.match(r"(s3[an]?|gs|gcs)://", self.root))

    @property
    def spark_path(self) -> str:
        """For Spark to read: it takes a path as a glob, and a bare one as on fs.defaultFS."""
        return literal(self.spark_address)

    @property
    def spark_address(self) -> str:
        """Hadoop's own connector answers only to s3a://."""
        return ("file://" if self.is_local else "") + re.sub(r"^s3n?://", "s3a://", str(self))

    @property
    def canonical(self) -> str:
        """The same text for every spelling of one place."""
        if self.is_local:
            return os.path.realpath(self.address)
        return re.sub(r"^s3[an]://", "s3://", str(self))

    def contains(self, other: "Location") -> bool:
        """Whether the other is this place or lies below it."""
        return f"{other.canonical}/".startswith(self.canonical.rstrip("/") + "/")

    @property
    def parent(self) -> "Location":
        """The folder that holds this. The top of a disk or a bucket is its own parent."""
        if self.relative:
            return Location(self.root, posixpath.dirname(self.relative))
        if self.is_local:
            return Location(posixpath.dirname(self.root))
        address, mark, query = self.root.partition("?")
        if str(self).count("/") > len("//"):
            address = address.rstrip("/").rpartition("/")[0]
        return Location(address + mark + query)

    def ancestors(self) -> Iterator["Location"]:
        """The folders above this, nearest first."""
        place = self
        while str(place.parent) != str(place):
            place = place.parent
            yield place

    @property
    def name(self) -> str:
        return posixpath.basename(self.path)

    @property
    def filesystem(self) -> fs.FileSystem:
        return _connect(self.root)[0]

    @property
    def path(self) -> str:
        return posixpath.join(_connect(self.root)[1], self.relative).rstrip("/") or "/"

    @property
    def requests_at_once(self) -> int:
        """A remote store answers slowly, but many at a time."""
        return 1 if self.is_local else _REMOTE_REQUESTS

    def info(self) -> fs.FileInfo:
        return self.filesystem.get_file_info(self.path)

    def exists(self) -> bool:
        return self.info().type != fs.FileType.NotFound

    def children(self) -> list["Location"]:
        if self.filesystem.type_name == "gcs":  # pyarrow lists only folders that have a marker
            below = (posixpath.relpath(file.path, self.path) for file in self.files())
            return [self / name for name in sorted({path.partition("/")[0] for path in below})]
        if self.info().type != fs.FileType.Directory:
            return []
        found = self.filesystem.get_file_info(fs.FileSelector(self.path, allow_not_found=True))
        return [self / name for name in sorted(entry.base_name for entry in found)]

    def files(self) -> list["Location"]:
        """Every file below this folder, hidden ones too."""
        if self.info().type != fs.FileType.Directory:
            return []
        selector = fs.FileSelector(self.path, allow_not_found=True, recursive=True)
        paths = [entry.path for entry in self.filesystem.get_file_info(selector) if entry.is_file]
        return [self / posixpath.relpath(path, self.path) for path in sorted(paths)]

    def delete(self) -> None:
        with contextlib.suppress(FileNotFoundError):
            kind = self.info().type
            if kind == fs.FileType.Directory:
                self.filesystem.delete_dir(self.path)
            elif kind == fs.FileType.File:
                self.filesystem.delete_file(self.path)

    def delete_if_empty(self) -> None:
        """On an object store, the folder's marker stays: deleting it could take a new file along."""
        if self.is_local:
            with contextlib.suppress(OSError):
                os.rmdir(self.path)

    def reader(self) -> pa.NativeFile:
        return self.filesystem.open_input_file(self.path)

    def read_range(self, start: int = 0, end: int | None = None) -> pa.Buffer:
        """These bytes, or fewer if the file is shorter."""
        attempt = 1
        while True:
            try:
                with self.reader() as stream:
                    stream.seek(start)
                    return stream.read_buffer(None if end is None else end - start)
            except OSError as error:
                # pyarrow does not retry if S3's error is longer than the bytes that it asked for.
                if "Failed to flush response stream" not in str(error) or attempt == _S3_ATTEMPTS:
                    raise
                time.sleep(0.05 * 2**attempt)
                attempt += 1

    @property
    def _has_folders(self) -> bool:
        return self.filesystem.type_name not in ("s3", "gcs", "abfs")

    def writer(self) -> pa.NativeFile:
        """A stream to a new file, which nobody may read until it is closed."""
        if self._has_folders:
            self.filesystem.create_dir(posixpath.dirname(self.path))
        return self.filesystem.open_output_stream(self.path, compression=None)

    @contextlib.contextmanager
    def replacing(self) -> Iterator[pa.NativeFile]:
        """A stream whose content appears whole or not at all."""
        draft = self.parent / f".{self.name}.{uuid.uuid4().hex}"
        try:
            with draft.writer() as stream:
                yield stream
            draft.move_to(self)
        except BaseException:
            draft.delete()
            raise

    def move_to(self, other: "Location") -> None:
        """Rename this file, within one file system."""
        if self._has_folders:
            self.filesystem.create_dir(other.parent.path)
        if self.is_local:  # so that after a power cut, LATEST names no files that were lost
            _flush_to_disk(self.path)
            self.filesystem.move(self.path, other.path)
            _flush_to_disk(other.parent.path)
        elif self.filesystem.type_name == "s3" and self.info().size > _LARGEST_S3_COPY:
            try:
                self.copy_to(other)
            except BaseException:  # pyarrow cannot abort an upload, and has completed it
                other.delete()
                raise
            self.delete()
        else:
            self.filesystem.move(self.path, other.path)

    def copy_to(self, other: "Location") -> None:
        """Copy this file, or this folder and all in it."""
        if self.info().type == fs.FileType.Directory:
            for child in self.children():
                child.copy_to(other / child.name)
        else:
            with self.reader() as source, other.writer() as sink:
                sink.upload(source)

    def read_text(self) -> str:
        return self.read_range().to_pybytes().decode("utf-8-sig")

    def write_text(self, text: str) -> None:
        with self.replacing() as stream:
            stream.write(text.encode())

    def read_json(self) -> Any:
        return json.loads(self.read_text())

    def write_json(self, value: Any) -> None:
        self.write_text(json.dumps(value, indent=2) + "\n")


def _flush_to_disk(path: str) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOSYS, errno.ENOTSUP):  # some mounts cannot
            raise
    finally:
        os.close(descriptor)


def literal(path: str) -> str:
    """A glob of Hadoop's that matches only this path."""
    return re.sub(r"[\\*?\[\]{}]", r"\\\g<0>", path)


def is_denied(error: OSError) -> bool:
    """Whether a request failed for want of a right, and not by a fault that may pass."""
    signs = ("Permission denied", "Read-only file system", "ACCESS_DENIED", "PERMISSION_DENIED")
    return any(sign in str(error) for sign in signs)


def parallel_map(
    action: Callable[[Item], Result], items: Sequence[Item], threads: int
) -> list[Result]:
    if min(len(items), threads) < 2:
        return [*map(action, items)]
    with ThreadPoolExecutor(threads) as pool:
        return [*pool.map(action, items)]


def map_files(action: Callable[[Location], Result], files: Sequence[Location]) -> list[Result]:
    """The action's result for each of some files in one store."""
    return parallel_map(action, files, files[0].requests_at_once if files else 1)
