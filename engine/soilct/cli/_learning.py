"""Options that the commands for tiles, masks and training share."""

import sys
from collections.abc import Callable
from typing import Annotated

import typer

Zero = Annotated[
    str | None, typer.Option(metavar="solid|unlabelled", help="What 0 means in masks of only 0 and 1.")
]
SkipMissing = Annotated[bool, typer.Option("--skip-missing", help="Leave out images that have no mask.")]
NewFolder = Annotated[str, typer.Argument(metavar="OUT", help="A new or empty folder.")]


def speaker(quiet: object) -> Callable[[str], None]:
    return lambda message: None if quiet else print(message, file=sys.stderr, flush=True)
