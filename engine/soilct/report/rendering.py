"""The templates, with all that is put into them escaped."""

from functools import cache
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup

from soilct import colours
from soilct.report import charts, wording

_FOLDER = Path(__file__).with_name("templates")


def _asset(name: str) -> Markup:
    return Markup((_FOLDER / name).read_text(encoding="utf-8"))


@cache
def template(name: str) -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_FOLDER),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        optimized=False,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    filters: dict[str, Any] = {
        "number": wording.number,
        "quantity": wording.quantity,
        "percent": wording.percent,
        "percent_range": wording.percent_range,
        "plain": wording.plain,
        "css": colours.css,
    }
    environment.filters.update(filters)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.globals.update(
        asset=_asset,
        charts=charts,
        names=wording.NAMES,
        scale_bar=wording.scale_bar,
        flow_unit=wording.flow_unit,
    )
    return environment.get_template(name)
