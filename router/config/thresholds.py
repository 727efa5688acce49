"""The keys that say when the machines halt and what happens when they do not."""

from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import Field, ValidatorFunctionWrapHandler, WrapValidator, model_validator

from router.config.section import Section


def _auto_or(expected: str) -> WrapValidator:
    """One plain complaint, where a union would give one for each of its members."""

    def validate(value: Any, handler: ValidatorFunctionWrapHandler) -> Any:
        if isinstance(value, str) and value.strip().lower() == "auto":
            return "auto"
        try:
            if not isinstance(value, bool):
                return handler(value)
        except ValueError:
            pass
        raise ValueError(f"must be auto or {expected}")

    return WrapValidator(validate)


Auto = Literal["auto"]
Share = Annotated[float, Field(ge=0, le=1)]
Level = Annotated[Annotated[float, Field(ge=0)] | Auto, _auto_or("a number, 0 or more")]
Confidence = Annotated[Share | Auto, _auto_or("a number from 0 to 1")]
Score = Annotated[float | Auto, _auto_or("a number")]
Count = Annotated[int, Field(ge=0, lt=2**31)]
MinWords = Annotated[Count | Auto, _auto_or("a whole number, 0 or more")]
MaxWords = Annotated[
    Count | Auto | None, _auto_or("a whole number, 0 or more, or null for no limit")
]


class Skim(Section):
    machine: Literal["accumulator", "random_walk"] = "accumulator"
    accept: Level = "auto"
    reject: Level = "auto"
    min_confidence: Confidence = "auto"
    reject_confidence: Confidence = "auto"
    min_words: MinWords = "auto"
    max_words: MaxWords = "auto"
    look_ahead: MinWords = "auto"

    @model_validator(mode="after")
    def _limits_in_order(self) -> Self:
        least, most = self.min_words, self.max_words
        if isinstance(least, int) and isinstance(most, int) and least > most:
            raise ValueError(f"min_words ({least}) is more than max_words ({most})")
        return self


class Fallback(Section):
    scorer: Literal["svm", "forced_choice"] = "svm"
    threshold: Score = "auto"
    min_probability: Confidence = "auto"


class Bands(Section):
    high: Share = 0.8
    low: Share = 0.2

    def of(self, priority: float) -> Literal["high", "normal", "low"]:
        return "high" if priority >= self.high else "normal" if priority >= self.low else "low"


class TopicOverrides(Section):
    """Only the keys that are written differ from the overall ones."""

    skim: Skim = Skim()
    fallback: Fallback = Fallback()
    priority: Bands = Bands()


class Priority(Bands):
    window_ms: Annotated[int, Field(ge=0, le=60_000)] = 0

    @model_validator(mode="after")
    def _edges_in_order(self) -> Self:
        if self.low > self.high:
            raise ValueError(f"low ({self.low}) is above high ({self.high})")
        return self


Overridable = TypeVar("Overridable", bound=Section)


def overridden(overall: Overridable, own: Section) -> Overridable:
    """The overall keys, except those that a topic's own section writes."""
    return overall.model_copy(update={key: getattr(own, key) for key in own.model_fields_set})
