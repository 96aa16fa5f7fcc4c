"""Checks users' tables against a model, and says in one line what is wrong."""

import reprlib
import typing
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError, field_validator

from .errors import UsageError, suggestion

M = TypeVar("M", bound=BaseModel)

LARGEST_NUMBER = 10**15


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @field_validator("*")
    @classmethod
    def _is_usable(cls, value: object) -> object:
        if isinstance(value, int | float) and abs(value) > LARGEST_NUMBER:
            raise ValueError("the number is too large")
        if isinstance(value, str | Path) and "\0" in str(value):
            raise ValueError("it has a NUL character in it")
        return value


def validated(model: type[M], data: object, source: str | Callable[[str], str]) -> M:
    """`source` is the file's name, or a function that says where a key's value came from.

    Bytes are JSON that a program wrote, in which a value of the wrong type is not converted.
    """
    try:
        if isinstance(data, bytes):
            return model.model_validate_json(data, strict=True)
        return model.model_validate(data)
    except ValidationError as errors:
        # A misspelt key also makes the right one missing, so the misspelling is reported first.
        first = min(errors.errors(), key=lambda each: each["type"] != "extra_forbidden")
        key = ".".join(str(part + 1 if isinstance(part, int) else part) for part in first["loc"])
        place = source(key) if callable(source) else f"{source}: {key}".removesuffix(": ")
        raise UsageError(f"{place}: {_problem(model, first)}") from None
    except (RecursionError, UnicodeEncodeError) as error:
        problem = "its values are nested too deeply" if isinstance(error, RecursionError) else "it is not valid UTF-8"
        raise UsageError(f"{'a setting' if callable(source) else source}: {problem}") from None


def _problem(model: type[BaseModel], error: Mapping[str, Any]) -> str:
    if error["type"] == "extra_forbidden":
        return "unknown key" + suggestion(str(error["loc"][-1]), _keys(model, error["loc"][:-1]))
    if error["type"] == "value_error":
        return str(error["ctx"]["error"])
    if error["type"] == "missing":
        return "this key is required"
    expected = error["msg"].replace("Input should", "should").partition(", unable")[0]
    return f"{expected[0].lower()}{expected[1:]}, not {reprlib.repr(error['input']):.60}"


def _keys(model: type[BaseModel], location: tuple[object, ...]) -> list[str]:
    for part in location:
        field = model.model_fields.get(str(part))
        model = (field and _model_within(field.annotation)) or model
    return [field.alias or name for name, field in model.model_fields.items()]


def _model_within(annotation: object) -> type[BaseModel] | None:
    if typing.get_origin(annotation) is None and isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(_model_within, typing.get_args(annotation))), None)
