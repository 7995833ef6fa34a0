"""A job as a list of passes, each of which declares what it needs and what it leaves."""

import hashlib
import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from soilct.jobs.job import Job
from soilct.jobs.resources import Resources


class Pass:
    """A step of a job. What it has done is kept until one of its `inputs` or `parameters` changes.

    Attributes
    ----------
    inputs
        The earlier passes whose results `run` takes, in this order.
    parameters
        The job's parameters that a finished job may change, at the price of this pass. A change of any
        parameter that no pass names makes another job.
    outputs
        The names that it writes in the job's folder. Files among them are made again if they change.
    least_disk_share
        The share of `disk` to which its results may compress.
    """

    name: str
    inputs: tuple[str, ...] = ()
    parameters: tuple[str, ...] = ()
    outputs: tuple[str, ...] = ()
    least_disk_share = 0.25
    # Takes the job, the choice and the results of the inputs.
    run: Callable[..., Any]

    def choices(self, resources: Resources) -> Iterable[Any]:
        """The ways to do the work, from the fastest to the leanest. None of them changes a result."""
        return [None]

    def memory(self, choice: Any) -> int:
        """Bytes that one process holds."""
        return 0

    def disk(self) -> int:
        """Bytes that it is expected to write."""
        return 0

    def vet(self, replacing: bool) -> None:
        """Raise whatever would refuse a new job, before it touches its folder, `replacing` results or not."""

    def digest(self, result: Any) -> str:
        """What tells this result from another that the same inputs could give, as on other hardware."""
        return ""


@dataclass(frozen=True)
class Plan:
    """Each pass's choice, the most memory that one process adds, and the disk that all take, or at least."""

    choices: dict[str, Any]
    memory: int
    disk: int
    least_disk: float


def plan(passes: Sequence[Pass], resources: Resources, loaded: int = 0) -> Plan:
    """Take each pass's fastest choice that fits beside the `loaded` bytes of libraries, else its leanest."""
    choices = {}
    for each in passes:
        for choice in each.choices(resources):
            choices[each.name] = choice
            if each.memory(choice) + loaded <= resources.room:
                break
    most = max(each.memory(choices[each.name]) for each in passes)
    least = sum(each.disk() * each.least_disk_share for each in passes)
    return Plan(choices, most + loaded, sum(each.disk() for each in passes), least)


def run_passes(job: Job, passes: Sequence[Pass], chosen: Plan) -> None:
    """Do whatever is missing, damaged or out of date."""
    results: dict[str, Any] = {}
    keys: dict[str, str] = {}
    for each in passes:
        parameters = [job.folder.identity["parameters"][name] for name in each.parameters]
        depends = json.dumps([parameters, [keys[name] for name in each.inputs]], sort_keys=True)
        key = hashlib.sha256(depends.encode()).hexdigest()
        with job.passing(key, each.outputs):
            results[each.name] = each.run(job, chosen.choices[each.name], *map(results.get, each.inputs))
        keys[each.name] = key + job.tokens.get(each.name, "") + each.digest(results[each.name])
