"""The napari side of the package. The widgets are in `widgets`; nothing beside it needs Qt."""

from collections.abc import Callable, Sequence
from typing import Any

from napari.layers import Image, Labels

from napari_mnn.plugin.arrays import Inverted
from napari_mnn.plugin.outputs import Run, make_layers
from napari_mnn.plugin.readout import assess
from napari_mnn.plugin.request import Request

__all__ = ["Inverted", "restore_layer"]


def restore_layer(
    image_layer: Image | Sequence[Image],
    mask_layer: Labels | Image | Inverted | None = None,
    *,
    progress: Callable[[float], None] | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Restore a layer as the Restore widget does, and return the new layers.

    Parameters
    ----------
    image_layer : Image or sequence of Image
        The stack, or several channels of one stack to restore together. Its axis labels and
        metadata set the axes, the no-data value and the bad bands, unless `options` do.
    mask_layer : Labels, Image or Inverted, optional
        Non-zero where values are to be filled. ``Inverted(layer)`` reads it the other way round.
    progress : callable, optional
        As in `napari_mnn.restore`.
    **options
        ``task`` ("restore", "rpca" or "complete") and that function's options, where ``keep``
        and ``ignore`` may be layers too. With a ``reference`` layer, the results are measured
        against it.

    Returns
    -------
    dict
        Layers that are not yet in a viewer: "restored", "sparse", "replaced" (Labels), and
        "noise" if any was removed. For a sequence of layers each value is a list, in their order.
        ``metadata["napari_mnn"]`` holds the version, the settings and the report.

    Examples
    --------
    >>> layers = restore_layer(viewer.layers["movie"], denoise=True)  # doctest: +SKIP
    >>> viewer.add_layer(layers["restored"])  # doctest: +SKIP
    """
    request = Request.from_layers(image_layer, mask_layer, **options)
    run = Run.of(request, progress)
    layers = make_layers(
        run, inputs=[image_layer] if isinstance(image_layer, Image) else image_layer
    )
    if request.reference is not None:
        run.publish(assess(request, run.result))
    if isinstance(image_layer, Image):
        return {kind: channels[0] for kind, channels in layers.items()}
    return layers
