"""The window attributes that Conv and the pooling operators share."""

from typing import Any

from acl_explore.core.errors import NotModelled
from acl_explore.core.types.shapes import Shape
from acl_explore.networks.onnx.case_builder import CaseBuilder
from acl_explore.operators.windows import compute_same_padding


def parse_window(builder: CaseBuilder, size: Shape, kernel: Shape) -> dict[str, Any]:
    """Return `stride`, `dilation` and `padding` for an image of `size`, with at least two axes."""
    attributes, rank = builder.attributes, len(size)
    stride, dilation = (attributes.get(name) or [1] * rank for name in ("strides", "dilations"))
    if min(*stride, *dilation) < 1:
        raise ValueError(f"strides and dilations must be positive; got {stride} and {dilation}")
    spans = [(length - 1) * step + 1 for length, step in zip(kernel, dilation, strict=True)]
    pads, mode = attributes.get("pads") or [0] * 2 * rank, attributes.get("auto_pad", "NOTSET")
    padding = list(zip(pads[:rank], pads[rank:], strict=True))
    if mode in ("SAME_UPPER", "SAME_LOWER"):
        if list(kernel) != spans:
            raise NotModelled("implementations disagree on SAME padding with dilations")
        pairs = compute_same_padding(size, spans, stride)
        padding = [pair[::-1] if mode == "SAME_LOWER" else pair for pair in pairs]
    if attributes.get("ceil_mode"):
        axes = zip(size, spans, stride, padding, strict=True)
        ceil_padding = [_extend_padding(*axis) for axis in axes]
        if ceil_padding != padding and attributes.get("count_include_pad"):
            raise NotModelled("a window counts the padding, but not the extension for ceil_mode")
        padding = ceil_padding
    if rank == 1:
        stride, dilation, padding = [1, *stride], [1, *dilation], [(0, 0), *padding]
    return {"stride": stride, "dilation": dilation, "padding": padding}


def _extend_padding(length: int, span: int, stride: int, pair: Any) -> tuple[int, int]:
    """Add the padding for a last, partial window, unless it would start after the image."""
    before, after = pair
    extension = -(length + before + after - span) % stride
    return before, after + extension * (after + extension < span)


def expand_to_image(shape: Shape) -> Shape:
    """Return a channels-last shape with a height of 1 if it has one spatial axis."""
    return (shape[0], 1, *shape[1:]) if len(shape) == 3 else shape
