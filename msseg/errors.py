"""The errors that msseg raises on purpose. Each message is one line, fit to show a user."""


class MssegError(ValueError):
    """Something that the user can put right."""


class SettingError(MssegError):
    """A setting is out of range, or settings contradict each other."""


class KeywordError(SettingError, TypeError):
    """A function was given a keyword that it has no use for."""


class InputError(MssegError):
    """An image or table cannot be read or processed."""


class OutputError(MssegError):
    """A result cannot be stored where, or as, it was asked for."""
