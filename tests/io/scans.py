"""Small generated scans and headers, in the forms that scanners write."""

import numpy as np
import tifffile
from PIL import Image
from scipy import ndimage


def scan(shape=(12, 40, 50), dtype="uint16", seed=0):
    """Smooth texture that uses all the bytes of its type."""
    values = ndimage.gaussian_filter(np.random.default_rng(seed).random(shape), 1.5)
    values = (values - values.min()) / np.ptp(values)
    if np.dtype(dtype).kind == "f":
        return (0.09 * values - 0.01).astype(dtype)
    limits = np.iinfo(dtype)
    return (limits.min + values * (int(limits.max) - int(limits.min))).astype(dtype)


def write_slices(folder, images, name="s{}.tif", numbers=None, **options):
    folder.mkdir(parents=True, exist_ok=True)
    for number, image in zip(numbers or range(1, len(images) + 1), images, strict=True):
        path = folder / name.format(number)
        if path.suffix.lower().startswith(".tif"):
            tifffile.imwrite(path, image, **options)
        else:
            Image.fromarray(image).save(path, **options)
    return folder


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else bytes(content))
    return path


def cut(path, keep):
    """Truncate a file to a share of its length."""
    data = path.read_bytes()
    path.write_bytes(data[: int(len(data) * keep)])
    return path


def snapshot(folder):
    return {
        path: (path.stat().st_mtime_ns, path.is_file() and path.read_bytes()) for path in folder.rglob("*")
    }


def pcr(shape, code=5, size="0.032"):
    z, y, x = shape
    return (
        f"[ROI]\nROI_SizeX=999\n[VolumeData]\nVolume_SizeX={x}\nVolume_SizeY={y}\nVolume_SizeZ={z}\n"
        f"VoxelSizeRec={size}\nFormat={code}\n"
    )


def vgi(
    shape, name="core.vol", datatype="unsigned integer", bits=16, resolution="0.032 0.032 0.032", more=""
):
    z, y, x = shape
    return (
        "{volume1}\n[representation]\nsize = 9 9 9\ndatatype = unsigned integer\nbitsperelement = 8\n"
        f"[file1]\nFileFormat = raw\nSize = {x} {y} {z}\nName = {name}\nDatatype = {datatype}\n"
        f"BitsPerElement = {bits}\n{more}"
        f"{{volumeprimitive1}}\n[geometry]\nresolution = {resolution}\nunit = mm\n"
    )


def bruker_log(size="32.00", projections=(7, 30, 60), reconstructed=True):
    count, rows, columns = projections
    text = (
        "[System]\nCamera Pixel Size (um)=    8.80\n[Acquisition]\nImage Pixel Size (um)=16.0\n"
        f"Number of Files= {count}\nNumber of Rows= {rows}\nNumber of Columns= {columns}\n"
    )
    return text + (f"[Reconstruction]\nPixel Size (um)={size}\n" if reconstructed else "")
