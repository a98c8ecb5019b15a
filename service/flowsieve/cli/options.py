"""Turn a settings class into options, each of which is also a `FLOWSIEVE_*` variable."""

import argparse
from typing import TYPE_CHECKING, Any, Literal, get_args, get_origin

from pydantic import SecretStr, ValidationError
from pydantic.fields import FieldInfo

from flowsieve.errors import FlowsieveError
from flowsieve.runtime.settings import PipelineSettings

if TYPE_CHECKING:
    from pydantic_settings import BaseSettings


_PIPELINE_OPTIONS = ("home", "intel", "feed", "allow", "alerts", "alert_format", "state_dir")


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def add_pipeline_options(parser: argparse.ArgumentParser) -> None:
    """For commands that read files. No variable sets these, since a server's would not suit."""
    for name in _PIPELINE_OPTIONS:
        _add_option(parser, name, PipelineSettings.model_fields[name])


def pipeline_options(args: argparse.Namespace) -> dict[str, Any]:
    """The arguments of `Pipeline` that were given."""
    return {name: value for name, value in vars(args).items() if name in _PIPELINE_OPTIONS}


def add_settings(parser: argparse.ArgumentParser, settings: type[BaseSettings]) -> None:
    parser.epilog = (
        "Each option is also a variable: --port is FLOWSIEVE_PORT. "
        "In a variable, separate the values of a repeatable option with commas or spaces."
    )
    for name, field in settings.model_fields.items():
        # Every user of a machine can read a command line, so a secret has no option.
        if SecretStr in (field.annotation, *get_args(field.annotation)):
            parser.epilog += f" FLOWSIEVE_{name.upper()}: {field.description}"
        else:
            _add_option(parser, name, field)


def _add_option(parser: argparse.ArgumentParser, name: str, field: FieldInfo) -> None:
    kind, summary = field.annotation, (field.description or "").replace("%", "%%")
    how: dict[str, Any] = {}
    if kind is bool:
        how["action"] = "store_true"
    elif get_origin(kind) in (list, tuple):
        how["action"] = "append"
        summary += "; may be repeated"
    elif get_origin(kind) is Literal:
        how["choices"] = get_args(kind)
    if isinstance(field.default, str | int | float) and kind is not bool:
        summary += f" (default: {field.default})"
    parser.add_argument(_flag(name), default=argparse.SUPPRESS, help=summary, **how)


def read_settings[Settings: BaseSettings](
    args: argparse.Namespace, settings: type[Settings]
) -> Settings:
    from pydantic_settings import SettingsError  # slow to import, and only servers need it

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
