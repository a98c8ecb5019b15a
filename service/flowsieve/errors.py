"""Errors that users can act on, sorted by whose fault they are."""


class FlowsieveError(Exception):
    """An error whose message is written for the user."""


class UnreadableInputError(FlowsieveError):
    """The bytes are not a well-formed container of records."""


class UnsupportedFormatError(FlowsieveError):
    """The container or its encoding is one that flowsieve does not read."""


class InputTooLargeError(FlowsieveError):
    """The input is past a stated limit."""


class NoFittingBundleError(FlowsieveError):
    """The records are readable, but no loaded bundle can score them."""


class BundleError(FlowsieveError):
    """A bundle is missing, damaged or of a newer format."""


class DeviceError(FlowsieveError):
    """The device cannot run the models."""


class MissingExtraError(FlowsieveError):
    """A feature needs an optional part of the distribution."""

    def __init__(self, extra: str, module: str | None) -> None:
        super().__init__(
            f"this needs the '{extra}' extra ({module} is not installed). "
            f'In the flowsieve checkout, run: pip install ".[{extra}]"'
        )
