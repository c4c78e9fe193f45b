"""The versions of a store, and which of them is published."""

import hashlib
import os
import re
from dataclasses import dataclass

from line_spark.errors import InputError
from line_spark.storage import Location
from line_spark.store.version import Version

ACCEPTED, REJECTED, UNPUBLISHED, WITHDRAWN = "accepted", "rejected", "unpublished", "withdrawn"
_LATEST = "LATEST"


def folder_name(version: str) -> str:
    """The name itself if it is safe everywhere; else its safe characters and a hash of it all."""
    if re.fullmatch(r"[A-Za-z0-9][\w.-]{0,119}", version, re.ASCII) and version.upper() != _LATEST:
        return version
    readable = re.sub(r"[^A-Za-z0-9_]+", "-", version).strip("-_")[:100] or "v"
    return f"{readable}-{hashlib.sha256(version.encode(errors='replace')).hexdigest()[:12]}"


@dataclass(frozen=True)
class Store:
    root: Location

    @classmethod
    def at(cls, path: "str | os.PathLike[str]") -> "Store":
        return cls(Location.of(path))

    def version(self, name: str) -> Version:
        return Version(self.root / folder_name(name))

    def versions(self) -> list[Version]:
        """The complete versions, oldest first."""
        found = [Version(child) for child in self.root.children() if child.name[0] not in "._"]
        ours = [
            v
            for v in found
            if v.manifest_file.exists() and "space_id" in v.manifest_file.read_text()
        ]
        return sorted(ours, key=lambda v: (v.manifest["as_of"], v.manifest["created"], v.name))

    def latest(self) -> str | None:
        pointer = self.root / _LATEST
        return pointer.read_text().strip() if pointer.exists() else None

    def open(self, name: str | None = None) -> Version:
        """A complete version; by default the published one."""
        name = name or self.latest()
        if name is None:
            raise InputError(
                f"{self.root} has no published version: there is no {_LATEST} file in it."
            )
        version = self.version(name)
        if not version.manifest_file.exists():
            names = ", ".join(each.name for each in self.versions()[-10:]) or "none"
            raise InputError(f"{self.root} has no version '{name}'. The newest are: {names}.")
        return version

    def newest_accepted(self, until: str = "9999") -> Version | None:
        accepted = [v for v in self.versions() if v.manifest["status"] == ACCEPTED]
        return next((v for v in reversed(accepted) if v.manifest["as_of"] < until), None)

    def advance(self) -> None:
        """Point LATEST at the newest accepted version.

        There is no compare-and-swap, so look again after writing: of two racing runs, the one that
        writes last then sees the other's version.
        """
        while (newest := self.newest_accepted()) and newest.name != self.latest():
            (self.root / _LATEST).write_text(newest.name + "\n")

    def publish(self, name: str) -> Version:
        """Accept a version and withdraw the newer ones, so that refreshes continue from it."""
        chosen = self.open(name)
        chosen.amend(status=ACCEPTED)
        while (newest := self.newest_accepted()) and newest.name != chosen.name:
            newest.amend(status=WITHDRAWN)
        self.advance()
        return chosen
