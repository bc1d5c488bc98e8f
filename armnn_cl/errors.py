"""The errors that armnn_cl raises."""


class Error(Exception):
    """The base of every error that armnn_cl raises."""


class ModelError(Error):
    """The model cannot be read, or is invalid."""


class UnsupportedError(Error):
    """The model is valid, but none of the listed backends runs it."""


class InputError(Error):
    """An array or an option does not fit the model."""


class DeviceError(Error):
    """There is no such OpenCL device, or its driver failed."""


class OutOfMemoryError(DeviceError, MemoryError):
    """The device or the host has too little memory."""


def printable(text: str) -> str:
    """Spell out control characters, so that a name from a model cannot steer a terminal."""
    return "".join(character if character.isprintable() else repr(character)[1:-1] for character in text)
