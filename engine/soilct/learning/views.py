"""Images as a run's network sees them: inside the core, with air 0 and matrix 1, among their neighbours."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from soilct.config import gather, is_core_word
from soilct.errors import InputError
from soilct.io.opening import open_volume
from soilct.io.slices import SliceVolume
from soilct.io.volume import Volume
from soilct.learning import pictures
from soilct.learning.output import carried_arrays, write_image
from soilct.learning.pictures import Picture
from soilct.learning.split import APART, Place
from soilct.survey.survey import Survey, survey
from soilct_kernels import threads

# Numbered files are one scan if each correlates with the next by at least this much.
_ALIKE = 0.15
_WHOLE = slice(None), slice(None)


class View(NamedTuple):
    """`grey` holds a slice in the middle of its neighbours, if it has any, as float16.

    A run's network sees only the `window` round the soil.
    """

    grey: tuple[np.ndarray, ...]
    inside: np.ndarray
    place: Place
    corrected: bool
    window: tuple[slice, slice] = _WHOLE

    @property
    def middle(self) -> np.ndarray:
        return self.grey[len(self.grey) // 2]

    def with_context(self, context: int) -> list[np.ndarray]:
        """The slice with this many on each side. The furthest neighbour stands in for missing ones."""
        reach = len(self.grey) // 2
        return [self.grey[reach + max(-reach, min(z, reach))] for z in range(-context, context + 1)]

    def cropped(self, part: tuple[slice, slice] | None) -> "View":
        if part is None:
            return self
        return View(tuple(grey[part] for grey in self.grey), self.inside[part], self.place, self.corrected)


@dataclass(frozen=True)
class Scale:
    """The options of a run that decide the core mask and the grey scale."""

    core: str | None = None
    air: float | None = None
    matrix: float | None = None
    corrected: bool = True

    def __post_init__(self) -> None:
        gather({"air": self.air, "matrix": self.matrix})
        if self.air is not None and self.matrix is not None and self.air >= self.matrix:
            raise InputError(f"--air ({self.air:g}) must be darker than --matrix ({self.matrix:g})")


@dataclass
class Scan:
    """A volume, which is surveyed on first use. Its slice 0 lies at `origin`."""

    volume: Volume
    scale: Scale
    origin: Place = ("", 0)

    @cached_property
    def survey(self) -> Survey:
        core: Any = self.scale.core or "auto"
        core = core.strip().lower() if is_core_word(core) else open_volume(core)
        scale = self.scale
        return survey(self.volume, core=core, air=scale.air, matrix=scale.matrix, correct=scale.corrected)

    def views(self, depths: Sequence[int], context: int) -> Iterator[View]:
        """View the slices at `depths`. Views share the slices that they have in common."""
        context *= self.volume.contiguous and len(self.volume) > 1
        found, size = self.survey, max(threads.count(), pictures.batch_size([Picture(self.volume)]))
        known: dict[int, tuple[np.ndarray, np.ndarray]] = {}

        def correct(item: tuple[int, np.ndarray]) -> tuple[int, tuple[np.ndarray, np.ndarray]]:
            z, raw = item
            inside = found.mask(raw[None], z)
            return z, (found.grey(raw[None], z, inside)[0].astype(np.float16), inside[0])

        for first in range(0, len(depths), size):
            batch = depths[first : first + size]
            around = {z + offset for z in batch for offset in range(-context, context + 1)}
            known = {z: known[z] for z in around & known.keys()}
            new = sorted(z for z in around - known.keys() if 0 <= z < len(self.volume))
            raws = pictures.read([Picture(self.volume, z) for z in new])
            known.update(threads.map(correct, zip(new, raws, strict=True)))
            for z in batch:
                # As in a run, the nearest valid slice stands in past an end or a blank slice.
                seen = [z]
                for _ in range(context):
                    ends = ((seen[0], seen[0] - 1), (seen[-1], seen[-1] + 1))
                    low, high = (to if to in known and known[to][1].any() else end for end, to in ends)
                    seen = [low, *seen, high]
                place = (self.origin[0], self.origin[1] + z * self.volume.step)
                grey = tuple(known[each][0] for each in seen)
                yield View(grey, known[z][1], place, self.scale.corrected, found.window)


def write_tile(path: Path, image: np.ndarray, view: View) -> None:
    """Write a tile for people to look at, which carries the network's view of it."""
    scan, depth = view.place
    grey, inside = np.stack(view.grey), np.packbits(view.inside, axis=1)
    write_image(path, image, grey=grey, inside=inside, scan=scan, depth=depth, corrected=view.corrected)


def _tile_view(volume: Volume) -> View | None:
    with carried_arrays(volume) as arrays:
        if not arrays:
            return None
        inside = np.unpackbits(arrays["inside"], axis=1, count=volume.shape[2]).view(bool)
        place = (str(arrays["scan"]), int(arrays["depth"]))
        return View(tuple(arrays["grey"]), inside, place, bool(arrays["corrected"]))


def _is_tile(volume: Volume) -> bool:
    with carried_arrays(volume) as arrays:
        return bool(arrays)


def _are_neighbours(volume: Volume) -> bool:
    likeness = []
    for z in {(len(volume) - 1) * quarter // 4 for quarter in (1, 2, 3)}:
        first, second = np.nan_to_num(volume.read(z, z + 2)[:, ::3].reshape(2, -1).astype(np.float64))
        if first.std() and second.std():
            likeness.append(np.corrcoef(first, second)[0, 1])
    return bool(likeness) and bool(np.median(likeness) >= _ALIKE)


def _named_depths(volumes: Sequence[Volume]) -> list[Place]:
    """Guess where loose images lie: by the number after "z" or "slice", else the first one that varies."""
    names = [pictures.stem(volume).casefold() for volume in volumes]
    numbers = [[int(number) for number in re.findall("[0-9]{1,18}", name)] for name in names]
    varying = next((i for i, column in enumerate(zip(*numbers, strict=False)) if len(set(column)) > 1), 0)
    places = []
    for index, (name, own) in enumerate(zip(names, numbers, strict=True)):
        if found := re.search(r"(?<![a-z])(?:z|slice)[ _-]?([0-9]{1,18})", name):
            places.append((name[: found.start()], int(found[1])))
        else:
            places.append(("", own[varying]) if len(own) > varying else (name, index * APART))
    return places


class Images:
    """The images under a path. Each is surveyed as a run would survey it.

    Tiles from `prepare` carry their view. A stack is one scan, and so are files that are numbered in
    sequence and look like neighbours. Any other image is a scan of its own.
    """

    def __init__(self, source: str, scale: Scale, **opening: Any) -> None:
        self.volumes = pictures.open_each(source, **opening)
        self._scale = scale
        self._members: dict[Volume, tuple[Scan, int]] = {}
        if len(self.volumes) > 1 and not _is_tile(self.volumes[0]):
            self._gather_series(source)
        self._places = dict(zip(self.volumes, _named_depths(self.volumes), strict=True))

    def _gather_series(self, source: str) -> None:
        try:
            series = open_volume(source)
            if not isinstance(series, SliceVolume) or not series.contiguous or not _are_neighbours(series):
                return
            series.check()
        except InputError:  # The files are no series, and each has been opened without fault.
            return
        scan, depths = Scan(series, self._scale), {name: z for z, name in enumerate(series.names)}
        named = {volume: depths.get(Path(volume.name).name) for volume in self.volumes}
        self._members = {volume: (scan, z) for volume, z in named.items() if z is not None}
        # Files of another size among a scan's slices are the scanner's previews.
        self.volumes = [volume for volume in self.volumes if volume.shape[1:] == series.shape[1:]]

    def views(self, wanted: Sequence[Picture], context: int) -> Iterator[View]:
        """View pictures of these images, in their order."""

        def owner(picture: Picture) -> Any:
            return self._members[picture.volume][0] if picture.volume in self._members else picture.volume

        for source, group in groupby(wanted, owner):
            members = list(group)
            if isinstance(source, Volume) and (tile := _tile_view(source)):
                yield from (tile.cropped(picture.part) for picture in members)
                continue
            by_depth = [(z, list(alike)) for z, alike in groupby(members, self._depth)]
            views = self._scan(source).views([z for z, _ in by_depth], context)
            for view, (_, alike) in zip(views, by_depth, strict=True):
                yield from (view.cropped(picture.part) for picture in alike)

    def _depth(self, picture: Picture) -> int:
        return picture.z + (self._members[picture.volume][1] if picture.volume in self._members else 0)

    def _scan(self, source: Scan | Volume) -> Scan:
        if isinstance(source, Scan):
            return source
        if len(source) == 1:
            return Scan(source, self._scale, self._places[source])
        return self._members.setdefault(source, (Scan(source, self._scale, (source.name, 0)), 0))[0]
