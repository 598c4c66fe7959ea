"""The error that a user can mend."""


class InputError(ValueError):
    """A bad file, setting or network. The message names it and says what to do.

    An argument's name stands in backticks, and the command line shows it as the flag of that name.
    """


class NoLabelsError(InputError):
    """A source that has no labels, where they were asked for."""


def first_line(error: BaseException) -> str:
    """What a library's `error` says, without the details that follow."""
    return str(error).strip().partition("\n")[0] or type(error).__name__
