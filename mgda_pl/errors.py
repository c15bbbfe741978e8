"""Faults that the user can mend, and the checks that raise them."""

import math
from importlib.util import find_spec


class UserError(ValueError):
    """Shown on the command line as one message, without a traceback."""


def require(condition: object, message: str) -> None:
    if not condition:
        raise UserError(message)


def require_extra(module: str, extra: str, purpose: str) -> None:
    require(find_spec(module), f'{purpose} needs the {extra} extra: in a clone, pip install ".[{extra}]"')


def require_positive(**settings: float | None) -> None:
    """`None` passes: it stands for a value derived from the data."""
    for name, value in settings.items():
        require(value is None or 0 < value < math.inf, f"{name} must be positive and finite, not {value}")


def require_non_negative(**settings: float | None) -> None:
    for name, value in settings.items():
        require(value is None or 0 <= value < math.inf, f"{name} must be zero or more, not {value}")


def require_fraction(**settings: float | None) -> None:
    for name, value in settings.items():
        require(value is None or 0 <= value <= 1, f"{name} must be between 0 and 1, not {value}")


def require_widths(hidden: list[int]) -> None:
    require(hidden and min(hidden) > 0, f"hidden must list one or more positive layer widths, not {hidden}")
