"""A recipe: the data, steps, models and settings of one system, as a TOML file."""

import time
import tomllib
from collections.abc import Callable, Iterable, Mapping
from copy import deepcopy
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, ValidationError, model_validator

from flowsieve_training.core.registry import Choice, RecipeError, Registry, Settings, describe
from flowsieve_training.datasets.split import SplitSettings
from flowsieve_training.plugins import MODELS, STEPS, TUNERS

BUILT_IN = Path(__file__).parent / "recipes"
_STAGES = ("binary", "multiclass")
# Recipes and bundles written by earlier releases use these names.
_RENAMED_MODELS = {"step-network": "ramp-network", "plain-step-network": "plain-ramp-network"}


class Stage(Settings):
    steps: tuple[Choice, ...] = ()
    model: Choice

    @model_validator(mode="before")
    @classmethod
    def _accept_earlier_names(cls, stage: object) -> object:
        return _upgraded(stage)


class Recipe(Settings):
    name: str
    description: str = ""
    notes: tuple[str, ...] = Field((), description="Choices made where a paper leaves room.")
    seed: int = Field(0, ge=0, lt=2**31)
    data: Choice = Choice(name="auto")
    split: SplitSettings = SplitSettings()
    steps: tuple[Choice, ...] = Field((), description="Both stages share these: `scaler.onnx`.")
    binary: Stage
    multiclass: Stage
    tuning: Choice | None = None
    epochs: int | None = Field(None, ge=1, description="Replaces every plug-in's own `epochs`.")
    time_budget: float | None = Field(None, gt=0, description="Seconds for all the fitting.")
    budget_clock: Literal["wall", "cpu"] = "wall"
    replay_rows: int = Field(0, ge=0, description="Synthetic rows per class kept in the bundle.")
    edge: bool = Field(
        False, description="The shared steps become `encoder.onnx`; the bundle takes its output."
    )

    @property
    def clock(self) -> Callable[[], float]:
        """What the time budget is counted on. CPU time is fairer on a busy machine."""
        return time.process_time if self.budget_clock == "cpu" else time.monotonic

    def overridden(self, changes: Mapping[str, object]) -> Self:
        """Set dotted keys, such as `both.model.epochs` or `steps.lof.enabled`."""
        document = self.model_dump(mode="json")
        for key, value in changes.items():
            _assign(document, key, _upgraded(value))
        return self._checked(document, "an override")

    def resolved(self) -> Self:
        """Check every step's and model's settings, and write out those left at their default."""
        document = self.model_dump(mode="json")
        stages = (document["binary"], document["multiclass"])
        choices: list[tuple[Registry[Any], Any]] = [(MODELS, stage["model"]) for stage in stages]
        choices += [(STEPS, step) for part in (document, *stages) for step in part["steps"]]
        if self.tuning:
            choices.append((TUNERS, document["tuning"]))
        for table, choice in choices:
            if self.epochs and "epochs" in table.find(choice["name"]).model_fields:
                choice["epochs"] = self.epochs
            choice |= table.build(Choice(**choice)).model_dump(mode="json")
        return self._checked(document, self.name)

    @classmethod
    def _checked(cls, document: Mapping[str, object], origin: str) -> Self:
        try:
            return cls.model_validate(document)
        except ValidationError as error:
            raise RecipeError(f"{origin}: {describe(error)}") from None


def built_in_names() -> list[str]:
    return sorted(path.stem for path in BUILT_IN.glob("*.toml"))


def load_recipe(name_or_path: str | Path) -> Recipe:
    path = _locate(str(name_or_path), Path())
    return Recipe._checked({**_read(path, ()), "name": path.stem}, str(path))


def parse_overrides(assignments: Iterable[str]) -> dict[str, object]:
    """Read `key=value` pairs. A value is TOML, or else plain text."""
    changes: dict[str, object] = {}
    for assignment in assignments:
        key, equals, value = assignment.partition("=")
        if not equals:
            raise RecipeError(f"--set takes key=value, not {assignment!r}")
        try:
            changes[key.strip()] = tomllib.loads(f"value = {value}")["value"]
        except tomllib.TOMLDecodeError:
            changes[key.strip()] = value
    return changes


def _locate(name: str, folder: Path) -> Path:
    if name in built_in_names():
        return BUILT_IN / f"{name}.toml"
    if not (folder / name).is_file():
        raise RecipeError(
            f"{name!r} is neither a TOML file nor a built-in recipe. `flowsieve recipes` lists them"
        )
    return (folder / name).resolve()


def _read(path: Path, children: tuple[Path, ...]) -> dict[str, Any]:
    if path in children:
        raise RecipeError(f"{path} extends itself")
    try:
        document = _upgraded(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise RecipeError(f"{path}: {error}") from None
    changes = document.pop("set", {})
    if isinstance(document.get("both"), dict):
        both = document.pop("both")
        document = _merged({stage: deepcopy(both) for stage in _STAGES}, document)
    if "extends" in document:
        parent = _locate(str(document.pop("extends")), path.parent)
        document = _merged(_read(parent, (*children, path)), document)
    if not isinstance(changes, dict):
        raise RecipeError(f"{path}: set must be a table of dotted keys")
    for key, value in changes.items():
        _assign(document, key, value)
    upgraded: dict[str, Any] = _upgraded(document)
    return upgraded


def _upgraded(value: Any) -> Any:
    """Give the default network, and its setting `cuts`, their present names at any depth."""
    if not isinstance(value, dict):
        return value
    table = {key: _upgraded(inner) for key, inner in value.items()}
    name = _RENAMED_MODELS.get(str(table.get("name")), table.get("name"))
    if name in _RENAMED_MODELS.values():
        table["name"] = name
        if "steps" in table:
            table["cuts"] = table.pop("steps")
    return table


def _merged(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    if changes.get("name", base.get("name")) != base.get("name"):
        return changes  # another plug-in has other settings
    return base | {
        key: _merged(base[key], value)
        if isinstance(value, dict) and isinstance(base.get(key), dict)
        else value
        for key, value in changes.items()
    }


def _assign(document: dict[str, Any], key: str, value: object) -> None:
    *path, last = key.split(".")
    if path[:1] == ["both"]:
        for stage in _STAGES:
            _assign(document, stage + key.removeprefix("both"), deepcopy(value))
        return
    place: Any = document
    for word in path:
        if isinstance(place, list):
            place = place[_position(place, word, key)]
        elif isinstance(place, dict):
            if place.get(word) is None:
                place[word] = {}
            place = place[word]
    if isinstance(place, list):
        place[_position(place, last, key)] = value
    elif not isinstance(place, dict):
        raise RecipeError(f"{key}: {path[-1]} has no settings of its own")
    elif isinstance(value, dict) and isinstance(place.get(last), dict):
        place[last] = _merged(place[last], value)
    else:
        place[last] = value


def _position(items: list[Any], word: str, key: str) -> int:
    """Find a list's item by its number, or a step by its name."""
    if word.isdecimal() and int(word) < len(items):
        return int(word)
    names = [item.get("name") if isinstance(item, dict) else item for item in items]
    if names.count(word) != 1:
        listed = ", ".join(f"{number} ({name})" for number, name in enumerate(names))
        raise RecipeError(f"{key}: {word!r} does not pick one of: {listed or 'an empty list'}")
    return names.index(word)
