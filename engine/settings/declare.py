"""The types, and the function `setting`, with which settings are declared."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, StrictBool, StrictStr, WithJsonSchema

from trainreel.engine.settings.triggers import Unit, checked_period


def phrase(allowed: str) -> WithJsonSchema:
    """Say in words what a type allows, for errors and the manual, where its schema would not read well."""
    return WithJsonSchema({"phrase": allowed})


Off = Literal["off"]
Auto = Literal["auto"]
Flag = StrictBool
Number = Annotated[float, Field(strict=True, allow_inf_nan=False)]
Positive = Annotated[Number, Field(gt=0)]
NotNegative = Annotated[Number, Field(ge=0)]
Share = Annotated[Number, Field(ge=0, lt=1)]
Whole = Annotated[int, Field(strict=True, ge=0, le=10**15)]
Count = Annotated[int, Field(strict=True, ge=1, le=10**15)]
Location = Annotated[StrictStr, Field(min_length=1), WithJsonSchema({"format": "path", "phrase": "a path"})]
Names = Annotated[tuple[StrictStr, ...], Field(min_length=1), phrase("a name or a list of names")]
Sizes = Annotated[
    tuple[Count, ...], Field(max_length=256), phrase("a list of up to 256 whole numbers above 0, such as [128, 64]")
]


def _period(*units: Unit) -> AfterValidator:
    return AfterValidator(partial(checked_period, units=units))


def _period_phrase(*examples: str) -> WithJsonSchema:
    texts = ", ".join(f'"{example}"' for example in examples)
    return phrase(f"a number of steps, {texts}, {{every, after}}, a list of points, or off")


# No clock may reach the weights, so whatever can change them counts in steps or epochs only.
ExactPeriod = Annotated[Any, _period("step", "epoch"), _period_phrase("0.5 epoch")]
TimedPeriod = Annotated[Any, _period("step", "epoch", "second"), _period_phrase("0.5 epoch", "30 s")]
AnyPeriod = Annotated[Any, _period("step", "epoch", "second", "best"), _period_phrase("0.5 epoch", "30 s", "best")]


class Section(BaseModel):
    """The base of each group of settings: frozen, and strict about unknown keys."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    def having(self, values: Mapping[str, Any]) -> Self:
        """Return a copy with these checked values. One that is None goes back to its default, and is no longer set."""
        kept = {name: value for name, value in self if name in self.model_fields_set} | dict(values)
        return type(self)().model_copy(update={name: value for name, value in kept.items() if value is not None})


def setting(
    default: Any,
    label: str,
    help: str,
    *,
    live: bool = False,
    common: bool = False,
    unset: str = "",
    slider: tuple[float, float] | None = None,
    reader: Callable[[Any], Any] | None = None,
) -> Any:
    """Declare a setting, as a field of a `Section`.

    A `live` setting can change during a run, and a `common` one is always in view in the form.
    `unset` says what leaving it out means. `slider` is the span of a logarithmic slider.
    A `reader` parses and checks what users write, where the usual ways of reading a value would misread it.
    """
    extra: dict[str, Any] = {"live": live, "common": common, "unset": unset, "slider": slider, "reader": reader}
    return Field(default, title=label, description=help, json_schema_extra=extra)
