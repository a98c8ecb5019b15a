"""Turn a settings class into options, each of which is also a `FLOWSIEVE_*` variable."""

import argparse
from typing import Any, Literal, TypeVar, get_args, get_origin

from pydantic import SecretStr, ValidationError
from pydantic_settings import BaseSettings, SettingsError

from flowsieve.errors import FlowsieveError

Settings = TypeVar("Settings", bound=BaseSettings)


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def add_settings(parser: argparse.ArgumentParser, settings: type[BaseSettings]) -> None:
    parser.epilog = (
        "Each option is also a variable: --port is FLOWSIEVE_PORT. "
        "In a variable, separate the values of a repeatable option with commas or spaces."
    )
    for name, field in settings.model_fields.items():
        kind = field.annotation
        # Every user of a machine can read a command line, so a secret has no option.
        if SecretStr in (kind, *get_args(kind)):
            parser.epilog += f" FLOWSIEVE_{name.upper()}: {field.description}"
            continue
        summary = (field.description or "").replace("%", "%%")
        how: dict[str, Any] = {}
        if kind is bool:
            how["action"] = "store_true"
        elif get_origin(kind) in (list, tuple):
            how["action"] = "append"
        elif get_origin(kind) is Literal:
            how["choices"] = get_args(kind)
        if isinstance(field.default, str | int | float) and kind is not bool:
            summary += f" (default: {field.default})"
        parser.add_argument(_flag(name), default=argparse.SUPPRESS, help=summary, **how)


def read_settings(args: argparse.Namespace, settings: type[Settings]) -> Settings:
    given = {name: value for name, value in vars(args).items() if name in settings.model_fields}
    try:
        return settings(**given)
    except ValidationError as error:
        first = error.errors()[0]
        name = str(first["loc"][0]) if first["loc"] else None
        where = f"{_flag(name)} (FLOWSIEVE_{name.upper()}): " if name else ""
        raise FlowsieveError(where + first["msg"].removeprefix("Value error, ")) from None
    except SettingsError as error:
        raise FlowsieveError(str(error)) from None
