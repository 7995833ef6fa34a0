"""The library's array functions. Each returns arrays of the kind, and on the device, that it was given."""

import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from functools import wraps
from typing import Any, Literal, NamedTuple

import numpy as np

from soilct import device as devices
from soilct.errors import InputError
from soilct.presets import is_paper
from soilct_kernels import dual, dual_labels, vmd
from soilct_kernels.backend import Array, array_module, on_device, to_host
from soilct_kernels.binning import to_levels

# Slices that are fitted at once. Each one's histograms take a megabyte, however small it is.
_CPU_FITS, _GPU_FITS = 64, 512


class DualSegmentation(NamedTuple):
    """The result of `dual_segment`. Leading axes are those of the images; grey values are in their units.

    Attributes
    ----------
    labels : (..., H, W) uint8
        0 outside, the paper's sub-regions 1 to 6 (3 is cSOCR near a pore), 7 pore, 8 cSOCR away from pores.
    centres : (..., 2)
        PFCM's centres, the darker first.
    alpha : (...)
        The typicality below which a voxel is atypical.
    shares, non_uniformity : (..., 9)
        Each label's share of the slice's voxels that are not outside, and its non-uniformity.
    """

    labels: Any
    centres: Any
    alpha: Any
    shares: Any
    non_uniformity: Any


def on_input_device[**Arguments, Result](
    function: Callable[Arguments, Result],
) -> Callable[Arguments, Result]:
    """Have a function of `images` work on the GPU that holds them, which may not be the current one."""

    @wraps(function)
    def there(*arguments: Arguments.args, **options: Arguments.kwargs) -> Result:
        images = arguments[0] if arguments else options.get("images")
        with _device_of(images):
            return function(*arguments, **options)

    return there


def _device_of(images: Any) -> AbstractContextManager:
    if on_device(images):
        return images.device
    return (
        _cupy().cuda.Device(images.device.index) if _is_tensor(images) and images.is_cuda else nullcontext()
    )


def _cupy() -> Any:
    try:
        return devices.module("cuda")
    except ImportError:
        raise InputError("a tensor on a GPU needs CuPy: install soilct[cuda13] or [cuda12]") from None


@on_input_device
def vmd2d(
    images: Any,
    modes: int = 5,
    alpha: float = 5000,
    tau: float = 0.25,
    iterations: int = 99,
    tol: float = 0,
    init: Any = None,
    *,
    seed: int | None = None,
    window: float = 0.125,
) -> vmd.Decomposition:
    """Split each image into band-limited modes by 2D variational mode decomposition.

    Parameters
    ----------
    images : (..., H, W) array
        Finite values, in NumPy, CuPy, torch or zarr.
    modes, alpha, tau, iterations, tol, seed, window
        As in `soilct_kernels.vmd.MmlfrParameters`. Each image stops by itself.
    init : (K, 2) array, optional
        Starting centres, as (y, x) in cycles per pixel. The first mode stays at 0, whatever its row holds.

    Returns
    -------
    Decomposition
        `.modes` (..., K, H, W) float32, `.centres` (..., K, 2), `.energy_ratios` and `.iterations`.

    References
    ----------
    Dragomiretskiy and Zosso, Two-Dimensional Variational Mode Decomposition, 2015.

    Examples
    --------
    >>> vmd2d(np.random.default_rng(0).random((32, 48)), modes=3).modes.shape
    (3, 32, 48)
    """
    with _as_input_error():
        parameters = vmd.MmlfrParameters(modes, alpha, tau, iterations, tol, window, seed=seed)
        result = vmd.vmd2d(_finite(images), parameters, None if init is None else to_xp(init))
    return vmd.Decomposition(*(like(part, images) for part in result))


@on_input_device
def mmlfr(images: Any, preset: str | None = None, **parameters: Any) -> Any:
    """Denoise each image by keeping its low-frequency modes.

    Parameters
    ----------
    images : (..., H, W) array
        Finite values, in NumPy, CuPy, torch or zarr. Each image is decomposed whole.
    preset : {None, "paper"}
    **parameters
        Fields of `soilct_kernels.vmd.MmlfrParameters`, which replace those of the preset.

    Returns
    -------
    (..., H, W) float32 array

    Examples
    --------
    >>> noisy = np.random.default_rng(0).normal(100, 10, (64, 64))
    >>> bool(mmlfr(noisy).std() < 3)
    True
    """
    with _as_input_error():
        chosen = replace(vmd.PAPER if is_paper(preset) else vmd.DEFAULT, **parameters)
        return like(vmd.mmlfr(_finite(images), chosen), images)


@on_input_device
def dual_segment(
    images: Any,
    preset: str | None = None,
    *,
    pores: Any = None,
    mask: Any = None,
    method: str = "kmeans",
    classes: int | None = None,
    per_slice: bool | None = None,
    a: float = 1.0,
    b: float = 4.0,
    m: float = 2.0,
    eta: float = 2.0,
    alpha: float | Literal["adaptive"] = 0.2,
) -> DualSegmentation:
    """Find the pores, then divide the rest into six sub-regions by PFCM.

    One of these is the candidate organic carbon region (cSOCR). It is the dark tail of the matrix, which a
    soil with no organic matter has too, so it is no measure of carbon content.

    Parameters
    ----------
    images : (..., H, W) array
        Integers that span at most 65,536 values are used as they are. Other data is binned to that many
        levels over its range. Voxels that are masked, not finite, or absurdly far from the
        rest (a marker such as -3e38) are outside.
    preset : {None, "paper"}
        The paper fits each slice alone, with two classes, and follows the typicalities where they cross a
        second time. The default is one fit, with a safe class count, that splits only between the centres.
    pores, mask : arrays shaped like `images` or like one slice, optional
        Non-zero in the pores, which replaces stage one; and non-zero inside the soil.
    method : {"kmeans", "fcm", "otsu"}
    classes : {2, 3}, optional
        Stage one takes the darkest of this many classes for pore.
    per_slice : bool, optional
        Fit each slice alone, or all together, whatever the preset.
    a, b, m, eta, alpha
        As in `soilct_kernels.dual.DualParameters`.

    Returns
    -------
    DualSegmentation

    Examples
    --------
    >>> image = np.random.default_rng(0).normal(120, 10, (64, 64))
    >>> image[:16] -= 100
    >>> float(dual_segment(image).shares[7])
    0.25
    """
    with _as_input_error():
        paper = is_paper(preset)
        parameters = dual.DualParameters(a, b, m, eta, alpha, far_crossing=paper)
        values = _images(images)
        xp, leading = array_module(values), values.shape[:-2]
        pooled = not (paper if per_slice is None else per_slice)
        inside = None if mask is None else _mask("mask", mask, values)
        levels, inside, offset, step = to_levels(values.reshape(-1, *values.shape[-2:]), inside)
        solid = None if pores is None else ~_mask("pores", pores, values)
        classes = 2 if paper and classes is None else classes
        size = len(levels) if pooled else _GPU_FITS if on_device(levels) else _CPU_FITS
        found = []
        for first in range(0, len(levels), size):
            group = [None if mask is None else mask[first : first + size] for mask in (inside, solid)]
            found.append(
                _dual_group(
                    levels[first : first + size], group[0], group[1], pooled, method, classes, parameters
                )
            )
    labels, centres, alphas, moments = (
        found[0] if len(found) == 1 else map(xp.concatenate, zip(*found, strict=True))
    )
    moments[:, dual_labels.OUTSIDE] = 0
    shares = moments[..., 0] / xp.maximum(moments[..., 0].sum(axis=1, keepdims=True), 1)
    each = xp.arange(len(levels)) % len(centres)
    parts = labels, offset + step * centres[each], alphas[each], shares, dual.non_uniformity(moments)
    return DualSegmentation(*(like(part.reshape((*leading, *part.shape[1:])), images) for part in parts))


def _dual_group(
    levels: Array,
    inside: Array,
    solid: Array,
    pooled: bool,
    method: str,
    classes: int | None,
    parameters: dual.DualParameters,
) -> tuple[Array, ...]:
    """Return the labels, centres, alphas and class moments of some slices. `solid` is used up."""
    if solid is None:
        counts = dual.histograms(levels, inside, pooled=pooled)
        thresholds = dual.pore_thresholds(counts, method, classes)
        solid = levels >= thresholds.astype(np.uint16)[:, None, None]
        counts = dual.without_pores(counts, thresholds)
    else:
        counts = dual.histograms(levels, solid if inside is None else solid & inside, pooled=pooled)
    phases = solid.view(np.uint8)
    phases += dual_labels.PORE_PHASE
    if inside is not None:
        phases *= inside
    fit = dual.fit(counts, parameters)
    labels = dual.label(levels, phases, fit.table)
    return labels, fit.centres, fit.alpha, dual.class_moments(levels, labels, dual_labels.COUNT)


def to_xp(images: Any) -> Array:
    """Return `images` as a NumPy array, or as a CuPy array if they are on a GPU, copying only if need be."""
    if on_device(images):
        return images
    if _is_tensor(images):
        images = images.detach()
        if images.dtype == sys.modules["torch"].bfloat16:
            images = images.float()
        if images.is_cuda:
            return _cupy().from_dlpack(images)
        return np.from_dlpack(images.cpu())
    if np.ma.is_masked(images):
        return images.astype(np.result_type(images, np.float32)).filled(np.nan)
    lazy = hasattr(images, "shape") and not hasattr(images, "__array__") and hasattr(images, "__getitem__")
    return np.asarray(images[...] if lazy else images)


def like(result: Array, original: Any) -> Any:
    """Return `result` as a tensor on the device of `original` if that is one, and otherwise as it is."""
    if not _is_tensor(original):
        return result
    return sys.modules["torch"].from_dlpack(result).to(original.device)


def _is_tensor(array: Any) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(array, torch.Tensor)


@contextmanager
def _as_input_error() -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise InputError(str(error)) from None


def _images(images: Any) -> Array:
    values = to_xp(images)
    if values.dtype.kind not in "buif":
        raise InputError(f"images must hold real numbers, not {values.dtype}")
    if values.ndim < 2 or values.size == 0:
        raise InputError(f"images must have the shape (..., H, W) and not be empty, not {values.shape}")
    return values


def _finite(images: Any) -> Array:
    values = _images(images)
    if values.dtype.kind == "f" and not -1e28 < float(values.min()) <= float(values.max()) < 1e28:
        raise InputError("images hold NaN, infinity or values beyond 1e28, which would spread to every pixel")
    return values


def _mask(name: str, mask: Any, values: Array) -> Array:
    """Return a mask as booleans (n, H, W) on the device of `values`."""
    xp, mask = array_module(values), to_xp(mask)
    if mask.shape not in (values.shape, values.shape[-2:]):
        raise InputError(f"{name} has the shape {mask.shape}, but the images have {values.shape}")
    mask = xp.asarray(mask if on_device(values) else to_host(mask)).astype(np.bool_, copy=False)
    return xp.broadcast_to(mask, values.shape).reshape(-1, *values.shape[-2:])
