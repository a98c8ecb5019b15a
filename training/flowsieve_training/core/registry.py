"""What data sets, steps, models and tuners share: settings, and a table of names."""

from collections.abc import Mapping
from dataclasses import dataclass
from pkgutil import resolve_name

from pydantic import BaseModel, ConfigDict, ValidationError

from flowsieve.errors import FlowsieveError


class RecipeError(FlowsieveError):
    """A recipe is missing, or has a wrong key or value."""


class TrainingDataError(FlowsieveError):
    """The files cannot be trained or evaluated on."""


class Settings(BaseModel):
    """A plug-in's fields are its settings, so a misspelt key is an error."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Choice(BaseModel):
    """A plug-in as a recipe writes it: `{name = "smote", neighbours = 5}`."""

    model_config = ConfigDict(extra="allow", frozen=True)

    name: str

    @property
    def settings(self) -> dict[str, object]:
        return dict(self.model_extra or {})


@dataclass(frozen=True)
class Registry[Plugin: Settings]:
    """Names, each with the `module:Class` that is imported when a recipe uses it."""

    kind: str
    entries: Mapping[str, str]

    def find(self, name: str) -> type[Plugin]:
        if name not in self.entries:
            raise RecipeError(f"no {self.kind} is named {name!r}. Use {', '.join(self.entries)}")
        found: type[Plugin] = resolve_name(f"flowsieve_training.{self.entries[name]}")
        return found

    def build(self, choice: Choice) -> Plugin:
        plugin = self.find(choice.name)
        try:
            return plugin.model_validate(choice.settings)
        except ValidationError as error:
            known = ", ".join(plugin.model_fields) or "none"
            raise RecipeError(
                f"{self.kind} {choice.name!r}: {describe(error)}. Its settings are: {known}"
            ) from None


def describe(error: ValidationError) -> str:
    """Put pydantic's findings on one line."""
    return "; ".join(
        f"{'.'.join(map(str, fault['loc']))}: "
        + ("no such setting" if fault["type"] == "extra_forbidden" else fault["msg"])
        for fault in error.errors()
    )
