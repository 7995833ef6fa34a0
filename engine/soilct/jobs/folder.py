"""A job's folder: its lock, its `run.json`, and the list of what soilct wrote there."""

import errno
import json
import os
import sys
import uuid
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from soilct import __version__
from soilct.errors import InputError
from soilct.io.paths import (
    PARTIAL,
    is_litter,
    make_folder,
    remove,
    require_folder,
    require_replaceable,
    write_file,
)
from soilct.io.run_folder import FORMAT, FORMAT_VERSION, LOG, PRIVATE, SPARE_STATE, STATE, read_state

_MOST_CHANGES = 6
_OF_AN_ATTEMPT = ("seconds", "busy_seconds", "error")


def _changes(old: Any, new: Any, name: str = "") -> Iterator[str]:
    if isinstance(old, dict) and isinstance(new, dict):
        for key in {**new, **old}:
            yield from _changes(old.get(key), new.get(key), f"{name}.{key}" if name else key)
    elif old != new:
        what = name.split(".", 1)[-1]
        hidden = name.startswith("fingerprints") or isinstance(old, dict) or isinstance(new, dict)
        yield f"the {what} changed" if hidden else f"{what} was {json.dumps(old)}, now {json.dumps(new)}"


def work_folder(path: Path, state: dict[str, Any]) -> Path:
    return path / PRIVATE / f"job-{uuid.UUID(state['id']).hex[:8]}"


class Folder:
    """The folder of a job with the given identity: all that its results depend on.

    A job that differs only in `revisable` parameters is the same job. It is known to write `outputs`.
    """

    def __init__(
        self,
        path: Path,
        identity: dict[str, Any],
        revisable: Collection[str] = (),
        outputs: Collection[str] = (),
    ) -> None:
        self.path, self.revisable, self._outputs = path, revisable, outputs
        self._spare = ""
        self.private = path / PRIVATE
        self.identity = json.loads(json.dumps({"soilct": __version__, **identity}))
        self.state: dict[str, Any] = {}
        self.unlocked = False

    @property
    def work(self) -> Path:
        """Holds the records. Starting afresh renames it, which shuts out stragglers of the old job."""
        return self.work_of(self.state)

    def work_of(self, state: dict[str, Any]) -> Path:
        return work_folder(self.path, state)

    def read(self) -> dict[str, Any] | None:
        """The state of the job that is there. Of one that has lost it, only the outputs are known."""
        state = read_state(self.path)
        if (
            state is None
            and any(self.private.glob("job-*"))
            and any((self.path / name).exists() for name in self._outputs)
        ):
            lost = {"command": self.identity["command"], "status": "lost", "outputs": [*self._outputs, LOG]}
            return {"format": FORMAT, **lost}
        return state

    def check(self, overwrite: bool, inputs: Iterable[Path]) -> bool:
        """Tell whether there is a job to resume. Refuse what may not be replaced. Nothing is touched."""
        require_folder(self.path)
        old = self.read()
        if old is None:
            names = os.listdir(self.path) if self.path.is_dir() else []
            if any(name != PRIVATE and not is_litter(name) for name in names):
                why = f"its {STATE} is damaged or missing" if self.private.is_dir() else "holds no soilct run"
                raise InputError(f"{self.path} is not empty and {why}: give a new or empty folder")
            return False
        if old.get("command") != self.identity.get("command"):
            raise InputError(f"{self.path} belongs to `soilct {old.get('command')}`: give another folder")
        self._refuse_foreign(set(self._outputs) - set(old.get("outputs", ())))
        for source in inputs:
            if any(Path(source).resolve().is_relative_to(each) for each in self._written(old)):
                raise InputError(f"the input {source} is a result in {self.path}: give another folder")
        if not self.holds_results(old):
            return False
        if held := self._unresumable(old):
            require_replaceable([self.path], lambda _: True, overwrite, held)
            return False
        # An unfinished job resumes even with --overwrite, so that a requeued script loses nothing.
        return not (overwrite and (old.get("status") == "finished" or self.changes(old, revised=True)))

    def _unresumable(self, old: dict[str, Any]) -> str | None:
        if old["status"] == "lost":
            return f"holds a run whose {STATE} is damaged"
        if changes := self.changes(old, revised=False):
            return f"holds a different run ({'; '.join(changes[:_MOST_CHANGES])})"
        # Without records, edited labels could not be told from damaged ones.
        return None if self.work_of(old).is_dir() else f"holds a run that has lost its records in {PRIVATE}"

    def holds_results(self, state: dict[str, Any]) -> bool:
        status = state.get("status")
        return status in ("finished", "lost") or (
            status != "clearing" and any(self.private.glob("job-*/**/*.npz"))
        )

    def changes(self, old: dict[str, Any], revised: bool) -> list[str]:
        """How this job differs from an `old` one: in the revisable parameters, or in all else."""

        def part(state: dict[str, Any]) -> dict[str, Any]:
            given = state.get("parameters") or {}
            chosen = {
                "parameters": {name: given[name] for name in given if (name in self.revisable) == revised}
            }
            return chosen if revised else {key: state.get(key) for key in self.identity} | chosen

        other_format = not revised and old.get("format_version") != FORMAT_VERSION
        return [*_changes(part(old), part(self.identity)), *(["the format changed"] if other_format else [])]

    def _written(self, state: dict[str, Any]) -> list[Path]:
        """List what the job wrote. Only entries of the folder count, whatever `run.json` says."""
        return [each for each in self.path.resolve().iterdir() if each.name in state.get("outputs", ())]

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Hold the folder. The system drops the lock when the process dies, so it is never stale."""
        try:
            make_folder(self.private)
            descriptor = os.open(self.private / "lock", os.O_RDWR | os.O_CREAT, 0o666)
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT):
                raise
            raise InputError(f"cannot write to {self.path}: {error.strerror}") from error
        try:
            try:
                if sys.platform == "win32":
                    import msvcrt

                    msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
                else:
                    import fcntl

                    fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except (BlockingIOError, PermissionError):
                raise InputError(f"another soilct process is already running in {self.path}") from None
            except OSError:  # Some parallel file systems are mounted without locks.
                self.unlocked = True
            yield
        finally:
            os.close(descriptor)

    def begin(self, resume: bool) -> None:
        """Take up the job that is there, or remove what it wrote and start afresh."""
        old = self.read()
        if old is not None:
            self.state = old
        if not resume:
            if old is not None:
                self.save(status="clearing")
                for each in self._written(old):
                    remove(each)
            for each in self.private.glob("job-*"):
                remove(each)
            self.state = {"format": FORMAT, "format_version": FORMAT_VERSION, "status": "running"}
            self.save(**self.identity, id=str(uuid.uuid4()), outputs=[])
        for each in self.private.rglob(f".*{PARTIAL}"):
            each.unlink()
        make_folder(self.work)

    def list_outputs(self, names: Iterable[str]) -> None:
        """Results are listed before they are written, for `--overwrite`."""
        if new := [name for name in names if name not in self.state["outputs"]]:
            self._refuse_foreign(new)
            self.save(outputs=[*self.state["outputs"], *new])

    def _refuse_foreign(self, names: Iterable[str]) -> None:
        for name in names:
            if os.path.lexists(self.path / name):
                raise InputError(f"{self.path / name} was not written by soilct: move it away")

    def output(self, name: str) -> Path:
        self.list_outputs([name])
        return self.path / name

    def save(self, **fields: Any) -> None:
        """Update `run.json`, and its spare copy if what a job needs to resume has changed."""
        self.state.update(fields)
        spare = {key: value for key, value in self.state.items() if key not in _OF_AN_ATTEMPT}
        text = json.dumps(spare | {"status": "clearing" if spare["status"] == "clearing" else "interrupted"})
        if text != self._spare:
            write_file(self.private / SPARE_STATE, text)
            self._spare = text
        write_file(self.path / STATE, json.dumps(self.state, indent=2) + "\n", self.private)
