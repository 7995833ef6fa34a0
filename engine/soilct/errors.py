"""The failures that reach a user as a message instead of a traceback."""


class InputError(ValueError):
    """The user's input or options are wrong. The command line exits with status 2."""


class Occupied(InputError):
    """An earlier result is in the way. `fact` says which, without the advice."""

    def __init__(self, fact: str) -> None:
        super().__init__(fact)
        self.fact = fact

    def __str__(self) -> str:
        return f"{self.fact}: give another name, or --overwrite to replace it"


class RunError(RuntimeError):
    """Valid work could not finish, as on a full disk. The command line exits with status 1."""
