"""The stores that soilct writes."""

import pickle
import resource
import signal
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import zarr
from hypothesis import given
from hypothesis import strategies as st

from soilct import InputError, RunError, open_volume
from soilct.io import shards
from soilct.io.store import Store, slab_depth
from soilct.labels import PHASES
from soilct_kernels import threads
from tests.io.scans import cut, scan, snapshot

GREY = np.tile(scan((11, 105, 103)), (1, 5, 7))
LABELS = (GREY // 14_000).astype(np.uint8)


def written(path, data, slab=4, **options):
    store = Store.create(path, data.shape, data.dtype, slab=slab, **options)
    return store, [store.write(index, data[slice(*store.span(index))]) for index in range(store.slabs)]


@pytest.mark.parametrize("size", [None, (64.0, 32.0, 32.0)])
@pytest.mark.parametrize(("data", "legend"), [(GREY, None), (LABELS, PHASES), (LABELS[:1], PHASES)])
def test_stores_are_valid_and_open_in_other_readers(data, legend, size, tmp_path):
    import ngff_zarr
    from ome_zarr_models import v05

    store, _ = written(tmp_path, data, voxel_size=size, legend=legend)
    (v05.ImageLabel if legend else v05.Image).from_zarr(zarr.open_group(tmp_path, mode="r"))
    images = ngff_zarr.from_ngff_zarr(str(tmp_path)).images
    assert len(images) == 3 and np.array_equal(images[0].data.compute(), data)
    assert images[0].scale == dict(zip("zyx", size or (1, 1, 1), strict=True))
    assert images[2].scale["x"] == 4 * images[0].scale["x"]
    for level in range(3):
        assert np.array_equal(zarr.open_array(tmp_path / str(level))[:], store.read(0, 99, level))
    for volume in map(open_volume, (tmp_path, tmp_path / "0")):
        assert (volume.voxel_size, volume.legend) == (size, legend) and np.array_equal(volume[:], data)
    assert np.array_equal(open_volume(tmp_path / "1"), store.read(0, 99, 1))


def test_the_pyramid_samples_labels_and_averages_grey(tmp_path):
    labels, _ = written(tmp_path / "labels", LABELS, legend=PHASES)
    assert np.array_equal(labels.read(0, 99, 2), LABELS[::4, ::4, ::4])
    grey, _ = written(tmp_path / "grey", GREY)
    padded = np.pad(GREY, [(0, 1)] * 3, mode="edge")
    assert np.array_equal(grey.read(0, 99, 1), np.rint(padded.reshape(6, 2, 263, 2, 361, 2).mean((1, 3, 5))))


@given(
    st.tuples(*[st.integers(1, 20)] * 3),
    st.sampled_from(["uint8", "int16", "float32", "float64"]),
    st.sampled_from([1, 2, 8, 32]),
    st.data(),
)
def test_any_box_of_any_store(tmp_path_factory, monkeypatch, shape, dtype, slab, data):
    monkeypatch.setattr(shards, "CHUNK_SIDE", 7)
    monkeypatch.setattr(shards, "CHUNK_BYTES", 300)
    monkeypatch.setattr(shards, "WRITE_BYTES", 200)
    voxels = np.random.default_rng(0).integers(0, 100, shape).astype(dtype)
    z, y, x = (slice(*data.draw(st.tuples(*[st.integers(0, side + 2)] * 2))) for side in shape)
    with threads.limit(3):
        store, tokens = written(tmp_path_factory.mktemp("store"), voxels, slab)
        assert np.array_equal(store.read(z.start, z.stop, rows=y, columns=x), voxels[z, y, x])
        assert all(map(store.verify, range(store.slabs), tokens))
    assert np.array_equal(zarr.open_array(store.path / "0")[:], voxels)


def test_reading_into_a_buffer(tmp_path):
    buffer = np.empty_like(GREY[:6])
    slab = pickle.loads(pickle.dumps(written(tmp_path, GREY)[0])).read(-2, 5, out=buffer)
    assert np.shares_memory(slab, buffer) and np.array_equal(slab, GREY[:5])


def test_the_bytes_do_not_depend_on_the_threads(tmp_path):
    found = []
    for count in (1, 3):
        with threads.limit(count):
            _, tokens = written(tmp_path / str(count), GREY)
        found.append(
            (tokens, [content for _, (_, content) in sorted(snapshot(tmp_path / str(count)).items())])
        )
    assert found[0] == found[1] and len(set(found[0][0])) == 3


def flip(path, place):
    content = bytearray(path.read_bytes())
    content[place] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize("level", [0, 2])
@pytest.mark.parametrize(
    "damage",
    [
        lambda p: p.unlink(),
        lambda p: cut(p, 0),
        lambda p: cut(p, 0.5),
        lambda p: flip(p, 99),
        lambda p: flip(p, -9),
    ],
    ids=["missing", "empty", "truncated", "bit in a chunk", "bit in the index"],
)
def test_damage_is_detected_and_repaired_by_writing_again(damage, level, tmp_path):
    store, tokens = written(tmp_path, LABELS, legend=PHASES)
    damage(tmp_path / f"{level}/c/1/0/0")
    assert list(map(store.verify, range(3), tokens)) == [True, False, True]
    with pytest.raises(RunError, match=f"{level}/c/1/0/0 is missing or damaged"):
        store.read(0, 99, level)
    if level == 0:
        with pytest.raises(InputError, match="missing or damaged"):
            open_volume(tmp_path)[:]
    assert store.write(1, LABELS[4:8]) == tokens[1] and store.verify(1, tokens[1])


def test_a_sound_shard_of_other_voxels_fails_verification(tmp_path):
    store, tokens = written(tmp_path, LABELS)
    store.write(0, LABELS[4:8])
    assert not store.verify(0, tokens[0])


def test_a_failed_write_is_reported_and_keeps_the_old_slab(tmp_path):
    store, tokens = written(tmp_path, GREY)
    files, limits = set(tmp_path.rglob("*")), resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, limits[1]))
    try:
        with pytest.raises(RunError, match="File too large"):
            store.write(0, GREY[4:8])
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert store.verify(0, tokens[0]) and set(tmp_path.rglob("*")) == files


def test_two_writers_of_one_slab_both_succeed(tmp_path, monkeypatch):
    store, tokens = written(tmp_path, LABELS)
    files, touch = set(tmp_path.rglob("*")), Path.touch

    def overtaken(path):
        touch(path)
        monkeypatch.undo()
        store.write(0, LABELS[:4])

    monkeypatch.setattr(Path, "touch", overtaken)
    assert store.write(0, LABELS[:4]) == tokens[0] and store.verify(0, tokens[0])
    assert set(tmp_path.rglob("*")) == files


def test_creating_a_store_again_touches_nothing(tmp_path):
    written(tmp_path, LABELS)
    before = snapshot(tmp_path)
    Store.create(tmp_path, LABELS.shape, LABELS.dtype, slab=4)
    assert snapshot(tmp_path) == before


def test_a_store_that_zarr_has_edited_still_opens(tmp_path):
    written(tmp_path, LABELS, legend=PHASES, voxel_size=(3, 2, 2))
    edited = LABELS.copy()
    edited[:4] = edited[4:8, :300] = 0
    zarr.open_array(tmp_path / "0", mode="r+")[:] = edited
    assert np.array_equal(open_volume(tmp_path)[4:], edited[4:])


def test_writing_stays_within_its_estimate(tmp_path):
    noise = np.random.default_rng(0).integers(0, 2**16, (16, 700, 700), np.uint16)
    store = Store.create(tmp_path, noise.shape, noise.dtype, slab=16)
    tracemalloc.start()
    with threads.limit(2):
        store.write(0, noise)
        estimate = Store.write_memory(noise.shape, noise.dtype, 16)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert 0.5 < peak / estimate <= 1


def test_slabs_are_thinner_for_larger_slices():
    assert [slab_depth((99, side, side)) for side in (100, 676, 1700, 4096, 5000, 32_768)] == [
        64,
        32,
        16,
        16,
        8,
        1,
    ]
