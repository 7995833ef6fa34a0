"""A job: passes of independent tasks, in a locked folder, that resume where they stopped."""

import os
import platform
import sys
import time
import traceback
import uuid
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from types import MappingProxyType
from typing import Any

from soilct import allocation, process
from soilct import device as devices
from soilct.errors import InputError, RunError
from soilct.io.paths import absolute, remove, write_file
from soilct.io.run_folder import LOG
from soilct.io.store import COARSEST_SIDE, Store, slab_depth
from soilct.io.volume import MAX_SIDE, Volume
from soilct.jobs import cluster, edits
from soilct.jobs.cluster import Cluster
from soilct.jobs.conveyor import Steps, Task, convey, in_lanes
from soilct.jobs.folder import Folder
from soilct.jobs.local import local_cluster
from soilct.jobs.progress import Progress
from soilct.jobs.records import Record, Records
from soilct.jobs.resources import Resources, local_resources, remote_resources
from soilct.labels import Legend
from soilct_kernels import threads

# What a job writes whose folder is itself a store.
_STORE_ENTRIES = ("zarr.json", *map(str, range((MAX_SIDE // COARSEST_SIDE).bit_length())))
_LIBRARIES = ("soilct", "numpy", "scipy", "numba", "torch", "cupy", "zarr", "tifffile", "distributed")


class Job:
    """An open job. Get one from `open_job`.

    Attributes
    ----------
    out : Path
        The folder.
    device : str
        "cpu" or "cuda", where the tasks run. With a scheduler, this process itself may have no GPU.
    finished : bool
        True while the job was found finished and no task has had to be redone.
    tokens : dict
        For each name that was done `once`, a word that changes whenever it is redone.
    edits : list of str
        A warning for each store that has been found edited.
    facts : dict
        More for `run.json`, once anything in the job changes.
    """

    def __init__(
        self,
        folder: Folder,
        resources: Resources,
        progress: Progress,
        remote: Cluster | None,
        stack: ExitStack,
    ) -> None:
        self.folder, self.resources, self.progress = folder, resources, progress
        self.out, self.device = folder.path, resources.device
        self.finished = folder.state["status"] == "finished"
        self.say = progress.say
        self._cluster, self._stack = remote, stack
        self._key, self._outputs = "", tuple[str, ...]()
        self.tokens: dict[str, str] = {}
        self.edits: list[str] = []
        self.facts: dict[str, Any] = {}
        self._started, self._is_resumed = False, "device" in folder.state

    @property
    def scratch(self) -> Path:
        """A folder that all workers see. It outlives a stop, and goes when the job finishes."""
        path = self.folder.work / "scratch"
        path.mkdir(exist_ok=True)
        return path

    def output(self, name: str) -> Path:
        """Return the path of a result in the folder, and list it as one that `--overwrite` may remove."""
        return self.folder.output(name)

    def store(self, name: str | None, like: Volume, dtype: type, legend: Legend | None = None) -> Store:
        """Return a store with the geometry of a scan, keeping its slabs. None is the folder itself."""
        if name is None:
            self.folder.list_outputs(_STORE_ENTRIES)
        path, slab = self.out if name is None else self.output(name), slab_depth(like.shape)
        return Store.create(
            path, like.shape, dtype, slab=slab, voxel_size=like.voxel_size, legend=legend, step=like.step
        )

    def write_text(self, name: str, text: str) -> None:
        """Write a result file, whole or not at all."""
        write_file(self.output(name), text, self.folder.private)

    def withdraw(self, name: str) -> None:
        """Remove a result file of this job that is out of date, and will not be made again."""
        if name in self.folder.state["outputs"]:
            (self.out / name).unlink(missing_ok=True)

    def start(self) -> None:
        """Mark the job as running, before anything in it changes."""
        if not self._started:
            self._started, self.finished = True, False
            self.folder.state.pop("error", None)
            self.folder.save(
                status="running",
                device=self.device,
                workers=self.resources.workers,
                threads=self.resources.threads,
                max_memory=self.resources.limit,
                **self.facts,
            )

    @contextmanager
    def timed(self, stage: str) -> Iterator[None]:
        """Add the wall time of a block to `seconds` in `run.json`, which sums over attempts."""
        start = time.perf_counter()
        try:
            yield
        finally:
            self.add_seconds("seconds", {stage: time.perf_counter() - start})

    def add_seconds(self, key: str, more: dict[str, float]) -> None:
        seconds = self.folder.state.setdefault(key, {})
        seconds.update({name: round(seconds.get(name, 0) + value, 4) for name, value in more.items()})

    @contextmanager
    def passing(self, key: str, outputs: tuple[str, ...]) -> Iterator[None]:
        """Within the block, records are those of a pass with this key."""
        self._key, self._outputs = key, outputs
        yield

    def records(self, name: str, count: int, keep: bool = True, key: str | None = None) -> Records:
        """The records that are up to date by their `key`, which is the pass's unless given.

        They are found again by `name` and `count`, so `name` must hold whatever else decides how the work is
        cut, such as a block size. They go with `scratch` unless `keep`.
        """
        records = Records.of(self.folder.work if keep else self.scratch, name, count, key or self._key)
        records.drop_outdated()
        return records

    def _recalled(self, name: str) -> Record:
        record = self.records(name, 1).find(0) or {"result": None, "token": ""}
        self.tokens[name] = record["token"]
        return record

    def recall(self, name: str) -> Any:
        """The result that `once` kept, or None if there is none that is up to date."""
        return self._recalled(name)["result"]

    def _checksums(self) -> dict[str, int]:
        """Of those of the pass's outputs that are files."""
        files = (self.out / name for name in self._outputs)
        return {path.name: zlib.crc32(path.read_bytes()) for path in files if path.is_file()}

    def once(
        self,
        name: str,
        work: Callable[[], Any],
        is_sound: Callable[[Any], object] = lambda result: True,
        repeatable: bool = False,
    ) -> Any:
        """Do `work` in this process, unless its JSON result is kept and sound, and so are its outputs.

        Later passes are then redone too, unless the work is `repeatable`.
        """
        record, found = self._recalled(name), self._checksums()
        if record["token"] and found == record["checksums"] and is_sound(record["result"]):
            return record["result"]
        self.start()
        for file, checksum in record.get("checksums", {}).items():
            if found.get(file, checksum) != checksum:
                os.replace(self.out / file, aside := self.folder.private / f"changed-{file}")
                self.say(f"{file} is damaged or was changed, so it is made again. The old one is {aside}")
        with self.timed(name):
            result = work()
        self.tokens[name] = name if repeatable else uuid.uuid4().hex
        record = {"result": result, "token": self.tokens[name], "checksums": self._checksums()}
        self.records(name, 1).save(0, record)
        process.release_memory()
        return result

    def run_tasks(self, name: str, task: Task, records: Records, overlap: int = 1) -> Records:
        """Run `task` for each index that has no sound record."""
        self.perform(name, task, records, self.pending(name, task, records), overlap)
        return records

    def pending(self, name: str, task: Task, records: Records) -> list[int]:
        """The indices that have no sound record."""
        begun = records.listed()
        done = self._done(task, records, begun)
        todo = [index for index in range(len(records)) if index not in done]
        if todo:
            self.start()
        # A slab that is written again must not look edited if its new record is lost.
        for index in (damaged := set(begun) - done):
            records.path(index).unlink()
        if todo and begun and self._is_resumed:
            repairs = f", {len(damaged)} damaged or missing" if damaged else ""
            self.say(f"{name}: resuming, {len(done)}/{len(records)} done{repairs}")
        return todo

    def perform(self, name: str, task: Task, records: Records, todo: list[int], overlap: int = 1) -> None:
        """Run these indices. With an `overlap` of 0 a process holds one at a time; see `convey`."""
        if not todo:
            return
        steps, workers = Steps(task, records), self._workers()
        try:
            with (
                self.timed(name),
                self.progress.counting(name, len(records.listed()), len(records)) as advance,
            ):
                if workers is not None:
                    workers.distribute(steps, todo, bool(overlap), self.resources.threads, advance, self.say)
                    records.wait_for(todo)
                elif (lanes := getattr(task, "lanes", 1)) > 1:
                    in_lanes(steps, todo, lanes, advance)
                else:
                    convey(steps, todo, overlap, advance)
        finally:
            self.add_seconds("busy_seconds", {f"{name}.{step}": s for step, s in steps.seconds.items()})
        process.release_memory()
        self.folder.save()

    def _done(self, task: Task, records: Records, begun: list[int]) -> set[int]:
        """The tasks whose results are sound, or have been edited since."""
        stores = getattr(task, "stores", ())
        verify = getattr(task, "verify", lambda *_: True)

        def is_sound(index: int) -> bool:
            if not self._is_resumed:  # Then this attempt has just written it.
                return True
            record = records.find(index)
            return record is not None and edits.is_sound(stores, index, record) and verify(index, record)

        odd = [index for index, sound in zip(begun, threads.map(is_sound, begun), strict=True) if not sound]
        for store, slabs in edits.edited_slabs(stores, records, odd if stores else []).items():
            slabs = sorted([*slabs, *edits.fill_erased(store, slabs, odd)])
            self.edits.append(edits.describe_edit(store, slabs))
            self.say(f"warning: {self.edits[-1]}")
            odd = [index for index in odd if index not in slabs]
        return set(begun) - set(odd)

    def _workers(self) -> Cluster | None:
        """A local cluster starts only when there is work for it."""
        if self._cluster is None and self.resources.workers:
            gpus = devices.count() if self.device == "cuda" else 0
            self._cluster = self._stack.enter_context(
                local_cluster(self.resources.workers, self.resources.threads, gpus)
            )
        return self._cluster

    def record_versions(self) -> None:
        loaded = {name: str(sys.modules[name].__version__) for name in _LIBRARIES if name in sys.modules}
        self.folder.save(
            versions=self.folder.state.get("versions", {}) | loaded | {"python": platform.python_version()}
        )


@contextmanager
def open_job(
    out: str | os.PathLike[str],
    identity: dict[str, Any],
    *,
    revisable: Collection[str] = (),
    device: str | None = None,
    max_memory: str | float | None = None,
    workers: int | None = None,
    scheduler: Any = None,
    overwrite: bool = False,
    progress: bool = False,
    inputs: Iterable[Path] = (),
    admit: Callable[[Resources], str | None] | None = None,
    vet: Callable[[bool], None] = lambda replacing: None,
    outputs: Mapping[str, Collection[str]] = MappingProxyType({}),
    probe: Callable[[], None] | None = None,
) -> Iterator[Job]:
    """Lock `out` and start or resume the job there. It counts as finished when the block ends normally.

    Parameters
    ----------
    identity : dict
        JSON values that the results depend on: "command", "parameters" and "fingerprints". A folder
        with another identity is refused unless `overwrite`, or unless only `revisable` parameters differ.
    inputs : paths
        What the job reads, which `overwrite` must not remove.
    admit : callable, optional
        Raises, before anything is touched, if the job cannot fit its resources. It may return a warning.
    vet : callable
        May refuse a new job before anything is touched. It is told whether that would replace results.
    outputs : dict
        The names that each pass writes.
    probe : callable, optional
        As for `device.why_no_gpu`.
    """
    if workers is not None and scheduler is not None:
        raise InputError("give --workers or --scheduler, not both")
    folder = Folder(
        absolute(out), identity, revisable, [name for names in outputs.values() for name in names]
    )
    inputs = list(inputs)
    folder.check(overwrite, inputs)
    reporter = Progress(progress)
    with ExitStack() as stack:
        stack.enter_context(threads.limit(allocation.cores()))
        remote = None
        if scheduler is None:
            resources = local_resources(device, max_memory, workers, probe)
        else:
            cluster.require_dask()
            remote = Cluster(stack.enter_context(cluster.connect(scheduler)))
            resources = remote_resources(remote.client, device, max_memory, reporter.say, probe)
        warning = admit(resources) if admit else None
        stack.enter_context(_system_errors_explained(folder))
        if is_new := not folder.private.is_dir() and folder.read() is None:
            vet(False)
        stack.enter_context(folder.locked())
        resume, old = folder.check(overwrite, inputs), folder.read() or {}
        if not resume and not is_new:
            vet(folder.holds_results(old))
        if resume and folder.changes(old, revised=True):
            edits.refuse_revision(folder.path, folder.work_of(old), outputs)
        folder.begin(resume)
        folder.list_outputs([LOG, *(name for names in outputs.values() for name in names)])
        reporter.path = folder.path / LOG
        reporter.log(f"soilct {identity.get('command', '')} on {platform.node()}, process {os.getpid()}")
        reporter.say(resources.describe())
        if warning:
            reporter.say(f"warning: {warning}")
        if folder.unlocked:
            reporter.say("warning: this file system has no locks, so a second process would not be refused")
        if revised := folder.changes(folder.state, revised=True):
            reporter.say(f"{'; '.join(revised)}: what depends on that is redone")
            folder.save(status="running", parameters=folder.identity["parameters"])
        stack.enter_context(_status_recorded(folder, reporter))
        job = Job(folder, resources, reporter, remote, stack)
        yield job
        if not job.finished:
            job.start()
            job.record_versions()
            folder.save(status="finished")
        remove(job.scratch)
        reporter.say(f"{'already finished' if job.finished else 'finished'}: {folder.path}")


@contextmanager
def _system_errors_explained(folder: Folder) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise RunError(f"the run in {folder.path} failed: {error}. The same command resumes it") from error


@contextmanager
def _status_recorded(folder: Folder, reporter: Progress) -> Iterator[None]:
    try:
        yield
    except BaseException as error:
        status = "failed" if isinstance(error, Exception) else "stopped"
        reporter.log(f"{status}\n{traceback.format_exc()}")
        if folder.state["status"] != "finished":
            with suppress(OSError):
                folder.save(status=status, **({"error": str(error)} if status == "failed" else {}))
        raise
