"""Label values, with their names and colours."""

OUTSIDE, PORE, ORGANIC, MATRIX, DENSE = range(5)

Legend = dict[int, tuple[str, tuple[int, int, int]]]

# The Okabe-Ito palette, which is colour-blind-safe.
PHASES: Legend = {
    PORE: ("pore", (0, 114, 178)),
    ORGANIC: ("organic", (0, 158, 115)),
    MATRIX: ("matrix", (190, 190, 190)),
    DENSE: ("dense", (230, 159, 0)),
}

# The colours of the dual-segmentation paper's Table 1. It has no label 8.
SUBREGIONS: Legend = {
    1: ("gravel_typical", (255, 255, 0)),
    2: ("solid_typical", (0, 0, 255)),
    3: ("csocr_near", (255, 0, 0)),
    4: ("solid_left", (135, 206, 235)),
    5: ("gravel_right", (255, 165, 0)),
    6: ("solid_right", (0, 255, 255)),
    7: ("pore", (0, 0, 0)),
    8: ("csocr_away", (255, 0, 255)),
}

# The class of every labelled voxel, in an export.
SOIL_CLASS = "soil"

# What the survey tells apart in a coarse slice, and the kinds of scan.
SOIL, AIR, CONTAINER = range(3)
KINDS = ("interior", "column", "no wall")
