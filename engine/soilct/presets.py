"""The one preset: the papers' exact settings."""

from soilct.errors import InputError


def is_paper(preset: str | None) -> bool:
    if preset is not None and str(preset).strip().lower() != "paper":
        raise InputError(f"the only --preset is paper, not {preset!r}")
    return preset is not None
