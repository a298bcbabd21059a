"""A request as the Python that repeats it."""

from collections.abc import Mapping, Sequence
from typing import Any

from napari_mnn.plugin.request import Request


def as_python(request: Request, kinds: Sequence[str]) -> str:
    """Return code that adds the layers of these `kinds` to the current viewer."""
    record = request.record
    masks = {name: _mask(mask) for name, mask in record["masks"].items()}
    arguments = [_layers(record["images"])]
    if "missing" in masks:
        arguments.append(masks.pop("missing"))
    keywords = {"task": request.task, **record["settings"]}
    if "store" in request.options:
        keywords["store"] = str(request.options["store"])
    arguments += [f"{name}={value!r}" for name, value in keywords.items()]
    arguments += [f"{name}={code}" for name, code in masks.items()]
    if record["reference"]:
        arguments.append(f"reference={_layers(record['reference'])}")
    inverted = any(mask["inverted"] for mask in record["masks"].values())
    add = "viewer.add_layer" if len(request.sources) == 1 else "viewer.layers.extend"
    lines = [
        "import napari",
        f"from napari_mnn.plugin import {'Inverted, ' * inverted}restore_layer",
        "",
        "viewer = napari.current_viewer()",
        "layers = restore_layer(",
        *(f"    {argument}," for argument in arguments),
        ")",
        f"for kind in {list(kinds)!r}:",
        "    if kind in layers:",
        f"        {add}(layers[kind])",
    ]
    return "\n".join(lines) + "\n"


def _layers(names: Sequence[str]) -> str:
    code = ", ".join(f"viewer.layers[{name!r}]" for name in names)
    return code if len(names) == 1 else f"[{code}]"


def _mask(mask: Mapping[str, Any]) -> str:
    code = _layers([mask["layer"]])
    return f"Inverted({code})" if mask["inverted"] else code
