"""Notes on new layers that tell the Restore form how they belong together."""

from collections.abc import Iterable
from typing import Any

from napari.layers import Layer

SUGGESTION = "napari_mnn_suggestion"


def suggest(role: str, **others: str) -> dict[str, Any]:
    """Return metadata that offer a layer for the form's field `role`, and `others` by name."""
    return {SUGGESTION: {"role": role, "others": others}}


def suggested(layer: Layer, layers: Iterable[Layer]) -> dict[str, Layer]:
    """Return the layers that `layer` offers, by field, as far as they are among `layers`."""
    note = layer.metadata.get(SUGGESTION)
    if note is None:
        return {}
    by_name = {other.name: other for other in layers}
    found = {field: by_name[name] for field, name in note["others"].items() if name in by_name}
    return found | {note["role"]: layer}
