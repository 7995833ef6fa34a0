"""The page's colours. All but the paper's own are from the colour-blind-safe Okabe-Ito palette."""

from soilct.labels import DENSE, ORGANIC, PHASES, PORE, SUBREGIONS, Legend
from soilct_kernels import dual_labels

BLUE, GREEN, ORANGE = (PHASES[phase][1] for phase in (PORE, ORGANIC, DENSE))
YELLOW, VERMILLION = (240, 228, 66), (213, 94, 0)
BLACK, GREY = (0, 0, 0), (120, 120, 120)
# To a red-green colour-blind eye this green is grey, like the scan under it.
HATCHED = (GREEN,)

CSOCR: Legend = {
    dual_labels.PORE_REGION: ("pore", BLUE),
    dual_labels.NEAR: ("csocr_near", VERMILLION),
    dual_labels.AWAY: ("csocr_away", YELLOW),
}
CSOCR_TILE: Legend = {label: (name, (60, 60, 60)) for label, (name, _) in SUBREGIONS.items()} | CSOCR

# Colour and dashes, which part colours that could be confused. Yellow is darkened to show on white.
_DASHED, _DOTTED, _MIXED = "7 3", "2 3", "9 3 2 3"
LINES = {
    "pore": (BLUE, ""),
    "organic": (GREEN, _DASHED),
    "matrix": (GREY, ""),
    "dense": (ORANGE, _DOTTED),
    "gravel": (GREY, _DASHED),
    "solid": (BLACK, _DOTTED),
    "csocr": (VERMILLION, _MIXED),
    "csocr_near": (VERMILLION, ""),
    "csocr_away": ((190, 178, 20), _DASHED),
    "kmeans": (VERMILLION, ""),
    "fcm": (GREEN, _DASHED),
    "otsu": (BLUE, _DOTTED),
}
GROUPS = (
    (BLUE, ""),
    (VERMILLION, _DASHED),
    (GREEN, _DOTTED),
    (ORANGE, _MIXED),
    ((204, 121, 167), ""),
    ((86, 180, 233), _DASHED),
    (BLACK, _DOTTED),
)


def css(colour: tuple[int, int, int]) -> str:
    return "#{:02x}{:02x}{:02x}".format(*colour)
