"""The exceptions that a user can act on. Anything else that escapes is a bug."""


class SensebaseError(Exception):
    """The root of all our errors. The message gives the bad value, its place and the remedy."""


class InputError(SensebaseError):
    """A file, record or argument cannot be used as given."""


class ModelError(SensebaseError):
    """A model cannot be found or run, or is not the one that the store knows by that name."""


class QueryError(SensebaseError):
    """A query is invalid, or asks for something that the store does not hold."""


class StoreError(SensebaseError):
    """The store cannot be opened, read or written."""
