"""The failures that reach a user as a message instead of a traceback."""


class InputError(ValueError):
    """The user's input or options are wrong. The command line exits with status 2."""


class RunError(RuntimeError):
    """Valid work could not finish, as on a full disk. The command line exits with status 1."""
