"""The package's errors. Each kind has its exit status, and each message says what to do next."""

from types import UnionType

EXIT_OVER_BUDGET = 1
EXIT_BAD_INPUT = 2
EXIT_NOT_MEASURED = 3


class ImgdiagError(Exception):
    """The root of every error that pytest-imgdiag raises."""

    exit_status = EXIT_NOT_MEASURED


class UsageError(ImgdiagError):
    """Options or arguments do not fit together."""

    exit_status = EXIT_BAD_INPUT


class ArgumentTypeError(UsageError, TypeError):
    """An exported function was given the wrong kind of thing, such as a path for a snapshot."""


class BadFileError(ImgdiagError):
    """A file is missing, damaged or too large, or cannot be written. The message names it."""

    exit_status = EXIT_BAD_INPUT


class ThresholdError(BadFileError):
    """A threshold file is not valid. The message gives the file, the line and a remedy."""


class MergeConflictError(BadFileError):
    """A text file in which Git has left the markers of a merge conflict."""


class MeasurementError(ImgdiagError):
    """The target could not be measured. This is never a pass."""


def require_argument(name: str, value: object, kind: type | UnionType, wanted: str) -> None:
    if not isinstance(value, kind):
        raise ArgumentTypeError(f"{name} must be {wanted}, not {type(value).__name__}")
