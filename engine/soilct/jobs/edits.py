"""Slabs that a user has changed in place, with zarr or napari. Unlike damage, they are kept."""

from collections.abc import Collection, Mapping, Sequence
from itertools import count, product, takewhile
from pathlib import Path

from soilct.errors import InputError
from soilct.io.store import Store
from soilct.jobs.records import Record, Records
from soilct.phrases import listed


def is_sound(stores: Sequence[Store], index: int, record: Record) -> bool:
    return all(
        store.verify(index, token) for store, token in zip(stores, record.get("tokens", ()), strict=True)
    )


def edited_slabs(stores: Sequence[Store], records: Records, indices: Sequence[int]) -> dict[Store, list[int]]:
    """Those of `indices` that were edited, for each store that has any."""
    edited: dict[Store, list[int]] = {}
    for index in indices:
        if record := records.find(index):
            for store, token in zip(stores, record["tokens"], strict=True):
                if store.is_edited(index, token):
                    edited.setdefault(store, []).append(index)
    return edited


def _spans(store: Store, slabs: Sequence[int]) -> str:
    return listed([f"{first} to {end - 1}" for first, end in map(store.span, slabs)])


def fill_erased(store: Store, edited: Sequence[int], odd: Sequence[int]) -> list[int]:
    """Write the zeros of the slabs that zarr deleted because an edit erased them, and return those.

    They are known by an erasure that runs on into an `edited` slab. Any other gap may as well be a loss.
    """
    gaps, erased = set(filter(store.lacks, odd)), list[int]()
    for index, way in product(edited, (-1, 1)):
        z = store.span(index)[way > 0] - (way > 0)
        if index + way in gaps and not store.read(z, z + 1).any():
            erased += takewhile(gaps.__contains__, count(index + way, way))
    if lost := sorted(gaps.difference(erased)):
        raise InputError(
            f"{store.path} has been edited, and lacks slices {_spans(store, lost)}. If you erased them, "
            "write their zeros again with zarr's `write_empty_chunks` on. If they were lost, copy the store "
            "to keep your edits, and give --overwrite"
        )
    for index in gaps:
        store.fill_gap(index)
    return list(gaps)


def describe_edit(store: Store, slabs: Sequence[int]) -> str:
    measuring = f" To measure them, run `soilct measure {store.path} NEW_FOLDER`." if store.legend else ""
    return (
        f"{store.path.name} has been edited within slices {_spans(store, slabs)}. The edits are kept, "
        f"unless you give --overwrite. The other results still describe it as it was made.{measuring}"
    )


def refuse_revision(folder: Path, work: Path, outputs: Mapping[str, Collection[str]]) -> None:
    """Passes that are redone would replace edits, or mix them with results from before."""
    for name, paths in outputs.items():
        for store in (Store(folder / path) for path in paths if (folder / path / "zarr.json").is_file()):
            records = Records.of(work, name, store.slabs)
            if records.folder.is_dir() and (edited := edited_slabs([store], records, records.listed())):
                raise InputError(f"this run takes no new options. {describe_edit(store, edited[store])}")
