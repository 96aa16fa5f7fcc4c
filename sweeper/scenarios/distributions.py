"""A distribution gives each job of a class its own value of a key."""

import math
import random
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, ConfigDict, Field, TypeAdapter, model_validator

from ..base.validation import LARGEST_NUMBER, Strict

Amount = Annotated[float, Field(ge=0, le=LARGEST_NUMBER)]


class Lognormal(Strict):
    median: float = Field(gt=0)
    sigma: float = Field(ge=0, le=10)


class Distribution(Strict):
    uniform: tuple[Amount, Amount] | None = None
    exponential: float | None = Field(default=None, gt=0)  # The number is the mean.
    lognormal: Lognormal | None = None
    choices: list[Amount] | None = Field(default=None, min_length=1)
    weights: list[Amount] | None = None
    max: float | None = Field(default=None, gt=0)

    @model_validator(mode="after")
    def _is_of_one_kind(self) -> Self:
        if sum(kind is not None for kind in (self.uniform, self.exponential, self.lognormal, self.choices)) != 1:
            raise ValueError("a distribution has one of uniform, exponential, lognormal and choices")
        if self.uniform and self.uniform[0] > self.uniform[1]:
            raise ValueError("uniform takes the lowest value, then the highest")
        if self.weights is not None and (len(self.weights) != len(self.choices or []) or not any(self.weights)):
            raise ValueError("weights takes one number for each of the choices, and not all 0")
        return self

    @property
    def names_whole_numbers(self) -> bool:
        named = (*(self.uniform or ()), *(self.choices or ()), self.max or 1)
        return all(each >= 1 and each % 1 == 0 for each in named)

    def draw(self, count: int, seed: str, is_whole: bool) -> list[float]:
        """A larger count begins with the same values. Whole numbers are at least 1."""
        generator = random.Random(seed)
        values = [min(self._draw_one(generator, is_whole), self.max or math.inf) for _ in range(count)]
        return [max(1, round(value)) if is_whole else round(value, 6) for value in values]

    def _draw_one(self, generator: random.Random, is_whole: bool) -> float:
        if self.uniform and is_whole:
            return generator.randint(*map(round, self.uniform))
        if self.uniform:
            return generator.uniform(*self.uniform)
        if self.exponential:
            return generator.expovariate(1 / self.exponential)
        if self.lognormal:
            return generator.lognormvariate(math.log(self.lognormal.median), self.lognormal.sigma)
        return generator.choices(self.choices or [], self.weights)[0]


def _or_distribution(number: Any) -> BeforeValidator:
    """Chooses by the value's form, so that an error is about the one that the user meant."""
    as_number = TypeAdapter(number, config=ConfigDict(allow_inf_nan=False)).validate_python
    return BeforeValidator(lambda value: (Distribution.model_validate if isinstance(value, dict) else as_number)(value))


Seconds = Annotated[float | Distribution, _or_distribution(Annotated[float, Field(ge=0)])]
PositiveSeconds = Annotated[float | Distribution, _or_distribution(Annotated[float, Field(gt=0)])]
Count = Annotated[int | Distribution, _or_distribution(Annotated[int, Field(ge=1)])]
