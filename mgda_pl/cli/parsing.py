"""Makes jsonargparse strict, and its complaints short."""

import re

from jsonargparse import ArgumentParser, Namespace, set_parsing_settings

from mgda_pl.errors import UserError

PARSER_NOISE = re.compile(r"Union subtypes|^Subtypes:|^Errors:|NoneType|^Given value|NestedArg|Expected a path")


def refuse_empty_values(parser: ArgumentParser, config: Namespace) -> None:
    """The parser lets None pass for any type. Its strict mode cannot stay on: it saves None as text."""
    set_parsing_settings(unset_sentinel=True)
    try:
        parser.validate(config)
    except TypeError as error:
        raise UserError(plainest_message(error)) from error
    finally:
        set_parsing_settings(unset_sentinel=False)


def plainest_message(error: BaseException) -> str:
    """One line. The parser wraps a complaint in several layers, and lists every type that it tried."""
    cause: BaseException | None = error
    while cause and not isinstance(cause, UserError):
        cause = cause.__cause__
    lines = (line.strip().removeprefix("- ") for line in str(cause or error).splitlines())
    return " ".join(line for line in lines if line and not PARSER_NOISE.search(line))
