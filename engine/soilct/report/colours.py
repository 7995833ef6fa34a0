"""The page's colours. All but the paper's own are from the colour-blind-safe Okabe-Ito palette."""

from soilct.labels import PHASES, PORE, SUBREGIONS, Legend
from soilct_kernels import dual_labels

BLUE = PHASES[PORE][1]
SKY, YELLOW, VERMILLION, PURPLE = (86, 180, 233), (240, 228, 66), (213, 94, 0), (204, 121, 167)
BLACK, GREY, PALE = (0, 0, 0), (120, 120, 120), (225, 225, 225)

CSOCR: Legend = {
    dual_labels.PORE: ("pore", BLUE),
    dual_labels.NEAR: ("csocr_near", VERMILLION),
    dual_labels.AWAY: ("csocr_away", YELLOW),
}
CSOCR_TILE: Legend = {label: (name, GREY) for label, (name, _) in SUBREGIONS.items()} | CSOCR


def css(colour: tuple[int, int, int]) -> str:
    return "#{:02x}{:02x}{:02x}".format(*colour)
