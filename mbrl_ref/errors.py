"""The errors that this package raises on purpose."""


class InputError(ValueError):
    """A value, file or model cannot be used. The message names the cause."""


class UnvisitedError(InputError, LookupError):
    """A model was asked about something that it has never seen."""


class LimitError(InputError):
    """The job is larger than a stated limit."""
