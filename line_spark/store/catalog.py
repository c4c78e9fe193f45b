"""The versions of a store, and which of them is published. Only publishing.py moves LATEST."""

import hashlib
import os
import re
from dataclasses import dataclass
from datetime import date

from line_spark.config import Settings
from line_spark.errors import InputError
from line_spark.fs import Location, map_files
from line_spark.store.manifest import ACCEPTED
from line_spark.store.version import Version

LATEST = "LATEST"
SAVED_STORE = "store"  # in a saved model, beside the `metadata` of Spark ML


def folder_name(version: str) -> str:
    """The name itself if it is safe everywhere; else its safe characters and a hash of it all."""
    if re.fullmatch(r"[A-Za-z0-9][\w.-]{0,119}", version, re.ASCII) and version.upper() != LATEST:
        return version
    readable = re.sub(r"[^A-Za-z0-9_]+", "-", version).strip("-_")[:100] or "v"
    return f"{readable}-{hashlib.sha256(version.encode(errors='replace')).hexdigest()[:12]}"


@dataclass(frozen=True)
class Store:
    root: Location

    @classmethod
    def at(cls, path: "str | os.PathLike[str]") -> "Store":
        """The store there, or else the one inside a model or a pipeline that is saved there."""
        root = Location.of(path)
        if not root.replaces_atomically or (root / LATEST).exists():
            return cls(root)
        saved = _saved_stores(root)
        if len(saved) > 1:
            raise InputError(
                f"{root} holds several models. Give one of: {', '.join(map(str, saved))}."
            )
        return cls(saved[0] if saved else root)

    @classmethod
    def holding(cls, version: Version) -> "Store":
        return cls(version.folder.parent)

    def require_changeable(self) -> None:
        """From the address alone, so that it makes no request."""
        if not self.root.replaces_atomically:
            raise InputError(
                f"A store cannot be changed at {self.root}, where a crash could lose LATEST.\n"
                "Keep it on s3://, gs:// or a shared mount. Edges and --output-table may stay there."
            )

    def version(self, name: str) -> Version:
        return Version(self.root / folder_name(name))

    def versions(self) -> list[Version]:
        """The complete versions, oldest first."""
        folders = [child for child in self.root.children() if child.name[0] not in "._"]
        found = map_files(_if_complete, folders)
        return sorted(filter(None, found), key=lambda version: version.manifest.position)

    def latest(self) -> str | None:
        """The name in LATEST."""
        pointer = self.root / LATEST
        return (pointer.read_text().strip() or None) if pointer.exists() else None

    def published(self) -> Version | None:
        """The version that LATEST names, unless there is none or it is lost."""
        name = self.latest()
        return _if_complete(self.version(name).folder) if name else None

    def accepted(self) -> list[Version]:
        """The versions that a refresh may continue from, oldest first.

        LATEST has the last word: an accepted version that is newer was left by a run or a rollback
        that was killed halfway.
        """
        accepted = [each for each in self.versions() if each.manifest.status == ACCEPTED]
        if published := self.published():
            return [v for v in accepted if v.manifest.position <= published.manifest.position]
        return accepted

    def open(self, name: str | None = None, as_of: str | date | None = None) -> Version:
        """A complete version: the one named, the one that was current then, or the published one."""
        if as_of is not None:
            if name:
                raise InputError("Give a version or a time, not both.")
            return self._current_at(as_of)
        name = name or self.latest()
        if name is None:
            raise InputError(
                f"{self.root} has no published version: there is no {LATEST} file in it."
            )
        version = self.version(name)
        if not version.is_complete:
            names = ", ".join(each.name for each in self.versions()[-10:]) or "none"
            raise InputError(f"{self.root} has no version '{name}'. The newest are: {names}.")
        return version

    def _current_at(self, as_of: str | date) -> Version:
        time, accepted = str(Settings.parse({"as_of": as_of}).as_of), self.accepted()
        if not (current := newest_at(accepted, time)):
            oldest = f" The oldest is as of {accepted[0].manifest.time[:19]}." if accepted else ""
            raise InputError(f"{self.root} has no accepted version as of {time[:19]}.{oldest}")
        return current


def _saved_stores(folder: Location) -> list[Location]:
    if not (folder / "metadata").exists():
        return []
    if (folder / SAVED_STORE / LATEST).exists():
        return [folder / SAVED_STORE]
    inner = [folder / "bestModel", *(folder / "stages").children()]
    return [store for each in inner for store in _saved_stores(each)]


def newest_at(versions: list[Version], time: str) -> Version | None:
    """Of some versions, oldest first, the last that is not after a time."""
    return next((each for each in reversed(versions) if each.manifest.time <= time), None)


def _if_complete(folder: Location) -> Version | None:
    version = Version(folder)
    return version if version.is_complete else None
