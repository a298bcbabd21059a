"""Each option of the tasks, described once: its type, limits, default, label and meaning.

The functions, the settings file, the command line and the form are all made from `Options`.
"""

import inspect
import textwrap
from collections.abc import Callable, Mapping
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import (
    AllowInfNan,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    field_validator,
)

from napari_mnn.solver.paper.operators import OPERATORS

Kind = Literal["switch", "whole", "number", "wholes", "choice", "kernel"]

_WANTED = {
    "switch": "True or False",
    "whole": "a whole number",
    "number": "a number",
    "wholes": "a whole number or a list of them",
    "choice": "text",
    "kernel": "a name or a list of rows",
}
_BOUNDS = {"gt": "above", "ge": "at least", "le": "at most"}

_Count = Annotated[
    int, BeforeValidator(lambda n: int(n) if isinstance(n, float) and n.is_integer() else n)
]


def _option(
    default: Any,
    kind: Kind,
    label: str,
    meaning: str,
    *,
    needs: str | None = None,
    choices: Mapping[str, str] | None = None,
    **limits: Any,
) -> Any:
    """`needs` names the switch without which it does nothing. `choices` has labels by value."""
    extra: Any = {"kind": kind, "needs": needs, "choices": dict(choices or {})}
    return Field(default, title=label, description=meaning, json_schema_extra=extra, **limits)


class Options(BaseModel):
    """The options that a settings file can hold. Each task takes those in its signature."""

    model_config = ConfigDict(strict=True, frozen=True, extra="forbid", allow_inf_nan=False)

    axis: int | None = _option(
        0,
        "whole",
        "Stack axis",
        "The axis of bands, time or depth, counted from 0. A lone image is a stack of one plane.",
    )
    channel_axis: int | None = _option(
        None,
        "whole",
        "Channel axis",
        "An axis of colours or channels, whose planes join those of the stack axis.",
    )
    spatial_axes: int | list[int] | None = _option(
        None,
        "wholes",
        "Image axes",
        "One to three axes of space, such as 1,2,3 for volumes over time; by default the last two "
        "of the others. Each index of any further axes is restored by itself.",
    )
    nodata: Annotated[float, AllowInfNan()] | bool | None = _option(
        None,
        "number",
        "No-data",
        "The value of what lies outside the scene, which is neither used nor changed.",
    )
    fill_nodata: bool = _option(
        False,
        "switch",
        "Fill no-data inside the scene",
        "Fill holes and lines of no-data, and leave only the border around the scene.",
    )
    outliers: bool = _option(
        True,
        "switch",
        "Remove rays",
        "Replace cosmic rays, spikes and impulses: what is brief, and sharper than the optics.",
    )
    sensitivity: float = _option(
        1.0,
        "number",
        "Sensitivity",
        "Above 1 replaces fainter faults, and below 1 only more blatant ones.",
        needs="outliers",
        gt=0,
    )
    defects: bool = _option(
        True,
        "switch",
        "Remove hot pixels",
        "Also replace hot, dead and blinking pixels, and dead or offset lines.",
        needs="outliers",
    )
    denoise: bool = _option(
        False,
        "switch",
        "Remove noise",
        "Also remove read and shot noise, independent or correlated. This changes every value.",
    )
    strength: float = _option(
        1.0,
        "number",
        "Strength",
        "0 keeps the measurement, 1 aims at the least error, and up to 4 is smoother.",
        needs="denoise",
        ge=0,
        le=4,
    )
    gain: float | None = _option(
        None,
        "number",
        "Gain",
        "The image's units per photon. It is estimated if not given.",
        needs="denoise",
        gt=0,
    )
    offset: float | None = _option(
        None,
        "number",
        "Offset",
        "With the gain: the image's value at no light, which is 0 if not given.",
        needs="denoise",
    )
    stripes: str | None = _option(
        None,
        "choice",
        "Stripes",
        "Also remove stripes of offset or gain, as from a push-broom sensor or a light sheet.",
        choices={"rows": "along rows", "columns": "along columns"},
    )
    keep_dtype: bool = _option(
        False,
        "switch",
        "Keep the data type",
        "Round the result of removing noise or stripes to the image's own type.",
    )
    operator: str | list[Any] = _option(
        "sobel",
        "kernel",
        "Operator",
        "The filter A that measures smoothness: a name, or a kernel such as [[1,-1]], which is "
        "scaled to unit norm. With identity, only rank counts.",
        choices={name: name for name in OPERATORS},
    )
    sigma: float | None = _option(
        None,
        "number",
        "Noise level",
        "The noise's standard deviation, in the image's units. If given, observed values change.",
        ge=0,
    )
    weight: float | None = _option(
        None,
        "number",
        "Weight",
        "Lambda of robust PCA, where larger leaves more of the image; or mu of completion, in the "
        "image's units, where larger smooths more.",
        ge=0,
    )
    tol: float = _option(
        1e-3,
        "number",
        "Tolerance",
        "Stop when the residuals, relative to the data's spread, are below this.",
        ge=0,
    )
    max_num_iter: _Count = _option(
        500, "whole", "Iterations", "Stop here in any case, and report no convergence.", ge=1
    )
    tile: int | list[int] | None = _option(
        None,
        "wholes",
        "Tile size",
        "The approximate side of a tile in pixels, or its planes followed by each of its sides.",
    )
    device: str = _option(
        "cpu",
        "choice",
        "Device",
        "Where to solve. A GPU, cuda or cuda:<number>, needs PyTorch.",
        choices={"cpu": "CPU", "cuda": "NVIDIA GPU"},
    )

    @field_validator("*", mode="before")
    @classmethod
    def _as_python(cls, value: Any) -> Any:
        if isinstance(value, list | tuple | range):
            return list(map(cls._as_python, value))
        return value.tolist() if isinstance(value, np.ndarray | np.generic) else value


DEFAULT = Options()


class Option:
    """One field of `Options`, as the command line and the form need it."""

    def __init__(self, name: str) -> None:
        field = Options.model_fields[name]
        extra: Any = field.json_schema_extra
        self.name, self.default = name, field.default
        self.label, self.meaning = str(field.title), str(field.description)
        self.kind: Kind = extra["kind"]
        self.needs: str | None = extra["needs"]
        self.choices: dict[str, str] = extra["choices"]
        self.limits: dict[str, float] = {
            key: getattr(limit, key)
            for limit in field.metadata
            for key in _BOUNDS
            if hasattr(limit, key)
        }


OPTIONS = {name: Option(name) for name in Options.model_fields}


def checked(values: Mapping[str, Any], spell: Callable[[Any], str] = repr) -> Options:
    """Validate those of `values` that are options. `spell` writes a value for an error."""
    try:
        return Options(**{name: value for name, value in values.items() if name in OPTIONS})
    except ValidationError as errors:
        error = errors.errors()[0]
    option = OPTIONS[str(error["loc"][0])]
    name, given = option.name, spell(values[option.name])
    if error["type"].endswith("_type"):
        wanted = _WANTED[option.kind].replace("True or False", f"{spell(True)} or {spell(False)}")
        raise TypeError(f"{name} must be {wanted}, not {given}.")
    bounds = [f"{_BOUNDS[key]} {limit:g}" for key, limit in option.limits.items()]
    raise ValueError(f"{name}={given} must be {' and '.join(['finite', *bounds])}.")


def documented[F: Callable[..., Any]](function: F) -> F:
    """Put the entries of a function's options in its docstring, in place of ``{options}``."""
    entries = []
    for name, parameter in inspect.signature(function).parameters.items():
        if option := OPTIONS.get(name):
            kind = inspect.formatannotation(parameter.annotation).replace("collections.abc.", "")
            text = option.meaning + f" It needs `{option.needs}`." * bool(option.needs)
            entries += [f"{name} : {kind}", textwrap.indent(textwrap.fill(text, 90), "    ")]
    function.__doc__ = (function.__doc__ or "").replace("{options}", "\n".join(entries))
    return function
