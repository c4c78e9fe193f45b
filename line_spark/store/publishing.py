"""The one place that decides whether LATEST moves. docs/store.md has the states as a table.

A training run calls `begin`, writes its tables, and calls `commit`. Each holds the store's lock.
"""

import re
import uuid
from dataclasses import asdict, dataclass, replace
from datetime import datetime, timezone

from line_spark.config import Settings
from line_spark.errors import GateError, InputError, LineError, redact
from line_spark.log import log
from line_spark.parsers import MOST_AHEAD, now
from line_spark.store import gate
from line_spark.store.catalog import LATEST, Store, newest_at
from line_spark.store.lease import Pin, Run, running
from line_spark.store.manifest import ACCEPTED, REJECTED, UNPUBLISHED, WITHDRAWN, Manifest, Snapshot
from line_spark.store.version import Version

_NEW_SPACE = "add --from-scratch to start a new space"


class VersionTakenError(InputError):
    """A version of this name came from another graph, or other settings."""


@dataclass(frozen=True)
class Draft:
    """The version that a run is to write."""

    version: Version
    as_of: str
    parent: Version | None
    snapshots: dict[str, Snapshot]  # that an earlier attempt read


def begin(run: Run, settings: Settings) -> Draft:
    """Claim a version and choose its parent, or say why the run could never be published."""
    store, began = run.store, now()
    if settings.as_of and _is_far_ahead(settings.as_of):
        raise InputError(
            f"--as-of {settings.as_of} is more than {MOST_AHEAD.days} days in the future. "
            "No run before then could be published after it."
        )
    with run.lock():
        version = store.version(settings.version or re.sub(r"[-:]", "", began[:23]) + "Z")
        run.claim(version.name)
        if version.is_complete:
            return Draft(version, version.manifest.as_of, None, version.manifest.snapshots)
        _require_free(version)
        pin = _take_pin(run, settings)
        began = pin.as_of if pin and _has_times(settings) else began
        as_of = settings.as_of or _not_before_published(store, began)
        parent = None if settings.from_scratch else _parent(store, as_of)
        run.note(named=settings.version, parent=parent and parent.name)
    if parent and (damage := parent.damage()):
        raise InputError(
            f"Cannot continue from the version '{parent.name}': {damage}.\n"
            f"Publish an earlier version, or {_NEW_SPACE}."
        )
    return Draft(version, as_of, parent, pin.snapshots if pin else {})


def pin_input(run: Run, settings: Settings, draft: Draft, snapshots: dict[str, Snapshot]) -> None:
    """Only a run with a --version can be told from the next night's, so only it is pinned."""
    if settings.version and (snapshots or _has_times(settings)):
        run.note(pin=Pin(_addresses(settings), draft.as_of, snapshots))


def _has_times(settings: Settings) -> bool:
    return any(table.time_col for table in settings.tables)


def _addresses(settings: Settings) -> str:
    return " ".join(
        map(redact, filter(None, [*(each.edges for each in settings.tables), settings.features]))
    )


def _take_pin(run: Run, settings: Settings) -> Pin | None:
    """It moves from a dead attempt to this one, and so ends with this one if the rows prove bad."""
    for dead in run.others():
        pin = dead.record.pin
        if pin and dead.record.named == settings.version and not dead.alive:
            is_same_table = pin.edges == _addresses(settings)
            run.note(pin=pin if is_same_table else None)
            dead.note(pin=None, ended=True)
    return run.record.pin


def earlier_attempt(run: Run, draft: Draft, fingerprint: str) -> Manifest | None:
    """That of a complete earlier try at this job, even one that died just after writing."""
    run.note(fingerprint=fingerprint)
    version = _earlier_version(run, draft, fingerprint)
    if version:
        log.info("The version '%s' is already complete.", version.name)
    return version.manifest if version else None


def _earlier_version(run: Run, draft: Draft, fingerprint: str) -> Version | None:
    if draft.version.is_complete:
        if draft.version.manifest.fingerprint != fingerprint:
            raise VersionTakenError(
                f"The version '{draft.version.name}' exists, and came from other input or "
                "settings. Choose another --version."
            )
        return draft.version
    for dead in run.others():
        same_job = (dead.record.named, dead.record.fingerprint) == (run.record.named, fingerprint)
        if same_job and dead.record.writing and not dead.alive:
            version = run.store.version(dead.record.writing)
            if version.is_complete and not _objection(run.store, version.manifest, False):
                return version
    return None


def start_writing(run: Run, version: Version) -> None:
    """Confirm the lease, and clear what an earlier try left in the version's folder."""
    with run.lock():
        run.claim(version.name)
        _require_free(run.store.version(version.name))
        run.note(writing=version.name)
        version.delete_files()


def commit(run: Run, settings: Settings, manifest: Manifest) -> Version:
    """Give a written version its status, and move LATEST to it if every condition holds."""
    store = run.store
    gate.log_figures(manifest.gate)
    with run.lock():
        run.claim(manifest.version)
        version = store.version(manifest.version)
        is_new = not version.is_complete
        if not is_new:
            manifest = version.manifest
        elif (
            settings.from_scratch and not settings.as_of
        ):  # not a backfill of runs that overtook it
            manifest = replace(manifest, as_of=_not_before_published(store, manifest.as_of))
        if damage := version.damage(manifest):
            raise (LineError if is_new else InputError)(
                f"The version '{version.name}' is not whole: {damage}. Nothing was published."
            )
        if is_new or not _is_settled(store, version):
            version = _decide(store, version, manifest, settings)
        for dead in run.others():
            if dead.record.writing == version.name and not dead.alive:
                dead.discard()
    if version.manifest.status == REJECTED:
        raise _rejection(store, version)
    return version


def publish(store: Store, name: str) -> Version:
    """Roll back, or overrule the gate. Newer versions are withdrawn, so refreshes go on from here."""
    with running(store, maintenance=True) as run, run.lock():
        version = store.open(name)
        if damage := version.damage():
            raise InputError(f"The version '{version.name}' cannot be published: {damage}.")
        if version.manifest.gate.breaks_space:
            report = replace(version.manifest.gate, breaks_space=False)
            version = version.amend(space_id=uuid.uuid4().hex, gate=asdict(report))
        version = version.amend(status=ACCEPTED)
        _move_latest(store, version)
    return version


def _decide(store: Store, version: Version, manifest: Manifest, settings: Settings) -> Version:
    is_new = not version.is_complete
    if manifest.gate.orders:
        limits = manifest.settings | settings.group("Quality gate")  # a later try may have others
        manifest = replace(manifest, gate=gate.judge(manifest.gate, settings), settings=limits)
    elif version.settings.gate != settings.gate:
        raise InputError(
            f"The version '{version.name}' has no figures for the gate to judge again. "
            "Choose another --version, or publish it with `line-spark publish`."
        )
    status = (
        REJECTED if manifest.gate.failures else UNPUBLISHED if settings.no_publish else ACCEPTED
    )
    if status == ACCEPTED and (objection := _objection(store, manifest, settings.from_scratch)):
        if not is_new:
            raise InputError(f"{objection} Choose another --version, to train anew.")
        if manifest.parent:
            raise LineError(f"{objection} Nothing was published. Run the job again.")
        status = UNPUBLISHED  # two first runs raced, and the other has set the store's space
    if status == ACCEPTED and (published := store.published()):
        _withdraw_after(store, published, spared=version.name)
    version = version.write_manifest(replace(manifest, status=status))
    if status == ACCEPTED and _is_newest(store, manifest):
        _move_latest(store, version)
    return version


def _objection(store: Store, manifest: Manifest, from_scratch: bool) -> str | None:
    """Why a version may not be accepted, given what has happened to the store since it began."""
    published = store.published()
    if manifest.parent:
        spaces = {each.name: each.manifest.space_id for each in store.accepted()}
        if spaces.get(manifest.parent) != manifest.space_id:
            return f"Its parent, '{manifest.parent}', has been withdrawn or removed."
    if from_scratch or (manifest.parent and not _is_newest(store, manifest)):
        return None
    if store.latest() and not (published and published.manifest.space_id == manifest.space_id):
        return f"The published version, '{store.latest()}', is in another space."
    return None


def _move_latest(store: Store, version: Version) -> None:
    (store.root / LATEST).write_text(version.name + "\n")
    _withdraw_after(store, version)


def _withdraw_after(store: Store, published: Version, spared: str | None = None) -> None:
    for version in store.versions():
        is_later = version.manifest.position > published.manifest.position
        if is_later and version.manifest.status == ACCEPTED and version.name != spared:
            version.amend(status=WITHDRAWN)


def _is_newest(store: Store, manifest: Manifest) -> bool:
    published = store.published()
    return not published or manifest.position > published.manifest.position


def _is_settled(store: Store, version: Version) -> bool:
    """Whether running a complete version again has nothing left to decide."""
    status = version.manifest.status
    return status == WITHDRAWN or (status == ACCEPTED and not _is_newest(store, version.manifest))


def _parent(store: Store, as_of: str) -> Version | None:
    """The newest accepted version up to a time. Only a store that has no space yet may lack one."""
    if store.latest() and not store.published():
        raise InputError(
            f"{store.root / LATEST} names the version '{store.latest()}', which is lost.\n"
            f"Publish another with `line-spark publish`, or {_NEW_SPACE}."
        )
    accepted = store.accepted()
    parent = newest_at(accepted, as_of)
    if accepted and not parent:
        raise InputError(
            f"--as-of {as_of} is before the oldest accepted version, '{accepted[0].name}', so "
            f"there is none to continue from.\nGive a later time, or {_NEW_SPACE}."
        )
    return parent


def _not_before_published(store: Store, time: str) -> str:
    published = store.published()
    return max(time, published.manifest.time) if published else time


def _is_far_ahead(as_of: str) -> bool:
    return datetime.fromisoformat(as_of) - datetime.now(timezone.utc) > MOST_AHEAD


def _require_free(version: Version) -> None:
    """The folder may hold what an unfinished run left, and nothing else."""
    if version.is_complete:
        raise LineError(f"Another run has written the version '{version.name}'. Run the job again.")
    foreign = not all(map(version.owns, version.folder.files())) or version.manifest_file.exists()
    if foreign or version.folder.info().is_file:
        raise InputError(
            f"{version.folder} exists, but is not a version. Choose another --version."
        )


def _rejection(store: Store, version: Version) -> GateError:
    report = version.manifest.gate
    space = ", which gives it a new space_id" if report.breaks_space else ""
    return GateError(
        f"The quality gate failed: {'; '.join(report.failures)}.\n"
        f"LATEST is unchanged, and the version is kept. To overrule the gate{space}, run\n"
        f"  line-spark publish {store.root} {version.name}",
        {"version": version.name, "published": False, "gate": asdict(report)},
    )
