"""The built-in network: timm's MobileNet v2, downloaded once and quantised here."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from acl_explore.core.photos import PHOTOS
from acl_explore.core.types.dtypes import F32, QASYMM8, DType
from acl_explore.core.types.tensor import Tensor
from acl_explore.networks.builder import NetworkBuilder
from acl_explore.networks.labels import read_labels
from acl_explore.networks.network import Network
from acl_explore.networks.preprocessing import Preprocessing
from acl_explore.operators.activations import softmax
from acl_explore.operators.convolutions import conv2d, depthwise_conv2d
from acl_explore.operators.elementwise import add
from acl_explore.operators.layout import reshape
from acl_explore.operators.pooling import pool2d

# (repository, file, revision) on huggingface.co. Both are under Apache-2.0.
WEIGHTS = (
    "timm/mobilenetv2_100.ra_in1k",
    "model.safetensors",
    "5afa12513b048c79b9147a5d210e9bdc50035481",
)
LABELS = "microsoft/resnet-50", "config.json", "34c2154c194f829b11125337b98c8f5f9965ff19"

IMAGENET = Preprocessing(
    mean=(123.675, 116.28, 103.53), std=(58.395, 57.12, 57.375), crop=0.875, filter="bicubic"
)
# Each stage's block count, and the stride of its first block.
STAGES = (1, 1), (2, 2), (3, 2), (4, 2), (3, 1), (3, 2), (1, 1)
EPSILON = 1e-5  # of PyTorch's batch norm
# A small calibration set underestimates each range, and clipped logits would be equal.
HEADROOM = 1.25


def mobilenet(
    *,
    per_channel: bool = True,
    dtype: DType | str | None = None,
    photos: Sequence[Any] = PHOTOS,
) -> Network:
    """Return MobileNet v2 for ImageNet, quantised, with QASYMM8 input and output.

    Parameters
    ----------
    per_channel : bool
        Whether the weights have a scale for each output channel.
    dtype : DType, optional
        The activations' type. Default: QASYMM8_SIGNED per channel, QASYMM8 per tensor.
    photos : sequence
        The calibration set: sample names, paths or pixels.

    Returns
    -------
    Network
        The quantised classifier, with its labels and preprocessing.

    Raises
    ------
    ConnectionError
        If the weights are not cached and cannot be downloaded. `small_network` works offline.
    """
    return quantize_classifier(load_float_mobilenet(), photos, per_channel, dtype)


def load_float_mobilenet() -> Network:
    """Return the float original, with its batch norms folded. Raises ConnectionError offline."""
    from safetensors.numpy import load_file

    weights, labels = load_file(_download_file(*WEIGHTS)), read_labels(_download_file(*LABELS))
    return build_mobilenet(weights, tuple(labels))


def build_mobilenet(
    state: Mapping[str, np.ndarray], labels: tuple[str, ...] | None = None
) -> Network:
    """Return the float network for `state`, which has timm's names and PyTorch's layouts."""
    builder = NetworkBuilder()

    def add_convolution(
        x: Tensor, name: str, norm: str, stride: int = 1, is_linear: bool = False
    ) -> Tensor:
        statistics = (
            state[f"{norm}.{k}"] for k in ("weight", "bias", "running_mean", "running_var")
        )
        weights, bias = fold_batch_norm(state[f"{name}.weight"], *statistics)
        is_depthwise = name.endswith("_dw")
        weights = weights.transpose((1, 2, 3, 0) if is_depthwise else (0, 2, 3, 1))
        layer = depthwise_conv2d if is_depthwise else conv2d
        attrs: Any = {"stride": stride, "padding": weights.shape[1] // 2}
        return builder.add(
            layer(x, weights, bias, F32, activation=None if is_linear else "RELU6", **attrs), name
        )

    x = add_convolution(builder.input((1, 224, 224, 3)), "conv_stem", "bn1", stride=2)
    for stage, (block_count, stride) in enumerate(STAGES):
        for block in range(block_count):
            prefix, y = f"blocks.{stage}.{block}", x
            parts = ("conv_pw", "conv_dw", "conv_pwl") if stage else ("conv_dw", "conv_pw")
            for n, part in enumerate(parts, 1):
                part_stride = stride if part == "conv_dw" and block == 0 else 1
                y = add_convolution(
                    y, f"{prefix}.{part}", f"{prefix}.bn{n}", part_stride, is_linear=n == len(parts)
                )
            x = builder.add(add(y, x, F32), f"{prefix}.add") if block else y
    x = add_convolution(x, "conv_head", "bn2")
    _add_classifier(builder, x, state["classifier.weight"], state["classifier.bias"])
    return builder.finish(name="MobileNet v2", labels=labels, preprocessing=IMAGENET)


def fold_batch_norm(
    weights: np.ndarray, gamma: np.ndarray, beta: np.ndarray, mean: np.ndarray, variance: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return γ(conv(x) − mean) ÷ √(variance + ε) + β as OIHW weights and a bias."""
    gain = gamma / np.sqrt(variance.astype(np.float64) + EPSILON)
    folded = weights * gain.reshape(-1, *[1] * (weights.ndim - 1))
    return folded.astype(np.float32), (beta - gain * mean).astype(np.float32)


def small_network(*, per_channel: bool = True, dtype: DType | str | None = None) -> Network:
    """Return a network with MobileNet's layer types and seeded random weights.

    Parameters
    ----------
    per_channel, dtype
        As for `mobilenet`.

    Returns
    -------
    Network
        A quantised classifier that takes a 32 × 32 photo and has 10 meaningless classes.
    """
    builder, rng = NetworkBuilder(), np.random.default_rng(0)

    def add_convolution(
        x: Tensor, size: int, output_count: int | None, stride: int = 1, is_linear: bool = False
    ) -> Tensor:
        channels = x.shape[-1]
        shape = (output_count, size, size, channels) if output_count else (1, size, size, channels)
        weights = rng.normal(0, (2 / size**2 / (channels if output_count else 1)) ** 0.5, shape)
        bias = rng.normal(0, 0.1, output_count or channels)
        layer = conv2d if output_count else depthwise_conv2d
        activation = None if is_linear else "RELU6"
        return builder.add(
            layer(x, weights, bias, F32, stride=stride, padding="same", activation=activation)
        )

    x = add_convolution(builder.input((1, 32, 32, 3)), 3, 16, stride=2)
    x = add_convolution(add_convolution(x, 3, None), 1, 8, is_linear=True)
    y = add_convolution(add_convolution(add_convolution(x, 1, 32), 3, None), 1, 8, is_linear=True)
    x = add_convolution(builder.add(add(y, x, F32)), 3, 32, stride=2)
    _add_classifier(builder, x, rng.normal(0, 0.2, (10, 32)), rng.normal(0, 0.1, 10))
    original = builder.finish(name="small random network", preprocessing=IMAGENET)
    return quantize_classifier(original, PHOTOS, per_channel, dtype)


def _add_classifier(
    builder: NetworkBuilder, x: Tensor, weights: np.ndarray, bias: np.ndarray
) -> None:
    """The classifier is a 1 × 1 convolution, as ACL's fully connected is never per channel."""
    x = builder.add(pool2d(x, "AVG", size=None), "global_pool")
    x = builder.add(conv2d(x, weights[:, None, None, :], bias, F32), "classifier")
    builder.add(softmax(builder.add(reshape(x, (1, -1)), "flatten"), F32), "softmax")


def quantize_classifier(
    original: Network,
    photos: Sequence[Any] = PHOTOS,
    per_channel: bool = True,
    dtype: DType | str | None = None,
) -> Network:
    """Return the float `original`, calibrated on `photos`, with QASYMM8 input and output."""
    samples = [original.preprocess(photo) for photo in photos]
    network = original.quantize(
        samples, dtype, per_channel=per_channel, edges=QASYMM8, headroom=HEADROOM
    )
    return replace(network, name=f"{original.name} (per {'channel' if per_channel else 'tensor'})")


def _download_file(repository: str, file: str, revision: str) -> Path:
    """Return the file's path in the hub's cache, after downloading it if necessary."""
    import huggingface_hub as hub

    if isinstance(cached := hub.try_to_load_from_cache(repository, file, revision=revision), str):
        return Path(cached)
    try:
        # Offline, this request fails immediately; the download would retry for 30 seconds.
        url = hub.hf_hub_url(repository, file, revision=revision)
        hub.get_hf_file_metadata(url, timeout=hub.constants.HF_HUB_ETAG_TIMEOUT)
        return Path(hub.hf_hub_download(repository, file, revision=revision))
    except Exception as error:  # the classes depend on which HTTP library the hub's client uses
        cause = type(error).__name__
        raise ConnectionError(
            f"cannot download {repository} from huggingface.co ({cause}). "
            "Offline, use Network.load(path), or small_network(), which has random weights"
        ) from error
