"""The errors that Stook shows to people as one line, with no traceback."""


class StookError(Exception):
    """A failure whose text tells the user what is wrong and where."""


class BadMessage(StookError):
    """A message or seed file that cannot be acted on, however often it is tried."""


class NotFound(StookError):
    """What was asked for by its name or id does not exist."""


class Unavailable(StookError):
    """The broker or the store is out of reach; the same work can succeed later."""
