"""The error that a user can mend."""


class InputError(ValueError):
    """A bad file, setting or network. The message names it and says what to do."""
