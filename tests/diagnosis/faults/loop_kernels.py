"""Kernels with explicit loop indices and flat addresses, as in C, for injecting structural bugs.

Each loop variable is an array that broadcasts over the whole loop nest. A bug replaces an address,
a loop mask or an accumulator. Every buffer lies between random bytes, which an overrun reads.
"""

import numpy as np

import acl_explore as ax

_GUARD_SIZE = 4096


def create_tensor(rng, shape, dtype=ax.QASYMM8_SIGNED):
    return ax.encode(rng.normal(0.3, 1.5, shape), dtype)


class Kernel:
    """`rounding` is the kernel's own, so it may differ from the baseline runtime's."""

    def __init__(self, rng):
        self.rng, self.dtype = rng, (ax.QASYMM8_SIGNED, ax.QASYMM8)[rng.integers(2)]
        self.case = self.create_case()
        self.rounding = (np.rint, lambda x: np.floor(x + 0.5))[rng.integers(2)]

    def draw(self, low, high):
        return int(self.rng.integers(low, high + 1))

    def create_input(self, *shape):
        return create_tensor(self.rng, shape, self.dtype)

    def load(self, name, addresses):
        """Return the codes at flat `addresses`, minus the offset."""
        tensor = self.case.inputs[name]
        guard = np.random.default_rng(0).integers(tensor.dtype.low, tensor.dtype.high, _GUARD_SIZE)
        return np.concatenate([tensor.data.ravel(), guard])[addresses] - tensor.offset

    def store(self, results):
        """Round, offset and saturate `results`, which are in output LSB."""
        out = self.case.output
        low = out.offset if self.case.attrs.get("activation") == "RELU" else out.dtype.low
        codes = np.clip(self.rounding(results) + out.offset, low, out.dtype.high)
        return codes.astype(out.dtype.storage).reshape(self.case.shape)


class WindowKernel(Kernel):
    """The loop nest is (n, oy, ox, oc, ky, kx, ic)."""

    def set_loops(self, kernel_size, input_channel_count):
        _, self.height, self.width, self.channels = self.case.inputs["x"].shape
        lengths = *self.case.shape, kernel_size, kernel_size, input_channel_count
        self.n, self.oy, self.ox, self.oc, self.ky, self.kx, self.ic = np.indices(
            lengths, sparse=True
        )
        self.size, self.stride = kernel_size, self.case.attrs["stride"][0]
        self.top, self.left = (pair[0] for pair in self.case.attrs["padding"])
        dilation = self.case.attrs.get("dilation", (1,))[0]
        self.iy = self.oy * self.stride + self.ky * dilation - self.top
        self.ix = self.ox * self.stride + self.kx * dilation - self.left

    def is_inside(self, iy, ix):
        return (iy >= 0) & (iy < self.height) & (ix >= 0) & (ix < self.width)

    def get_x_address(self, n=None, iy=None, ix=None, channel=None):
        n, iy, ix, channel = (
            default if value is None else value
            for value, default in (
                (n, self.n),
                (iy, self.iy),
                (ix, self.ix),
                (channel, self.x_channel),
            )
        )
        return ((n * self.height + iy) * self.width + ix) * self.channels + channel

    def gather(self, address=None, is_valid=None, **indices):
        """Return the window's codes and the mask of those that are not padding."""
        if is_valid is None:
            is_valid = self.is_inside(indices.get("iy", self.iy), indices.get("ix", self.ix))
        address = self.get_x_address(**indices) if address is None else address
        return np.broadcast_arrays(self.load("x", address), is_valid)


class Convolution(WindowKernel):
    """`options` are the kernel size, the batch size and the attributes of conv2d."""

    def __init__(self, rng, size=3, batch=1, **attrs):
        self.options = size, batch, {"padding": "same"} | attrs
        super().__init__(rng)
        weights = self.case.inputs["weights"]
        self.set_loops(size, self.get_depth())
        self.x_channel, self.bias = self.get_x_channel(), self.case.arrays["bias"].astype(np.int64)
        self.multiplier = (
            self.case.inputs["x"].scale * np.array(weights.scale) / self.case.output.scale
        )

    def get_depth(self):
        return self.case.inputs["x"].shape[-1]

    def get_x_channel(self):
        return self.ic

    def create_weights(self, shape, axis):
        real = self.rng.normal(size=shape)
        if self.dtype is ax.QASYMM8:
            return ax.encode(real, ax.QASYMM8)
        other_axes = tuple(a for a in range(len(shape)) if a != axis)
        return ax.encode(real, ax.QSYMM8_PER_CHANNEL(np.abs(real).max(other_axes) / 127, axis=axis))

    def create_layer(self, operator, x, weights, channel_count, **attrs):
        bias = ax.encode_bias(self.rng.normal(0, 2, channel_count), x, weights)
        return operator(x, weights, bias, activation=(None, None, "RELU")[self.draw(0, 2)], **attrs)

    def create_case(self):
        size, batch, attrs = self.options
        x = self.create_input(batch, 4 * self.draw(2, 3), self.draw(8, 11), 4 * self.draw(2, 3))
        weights = self.create_weights((4 * self.draw(2, 4), size, size, x.shape[-1]), 0)
        return self.create_layer(ax.conv2d, x, weights, len(weights), **attrs)

    def get_w_address(self, oc=None, ky=None, kx=None, ic=None):
        oc, ky, kx, ic = (
            default if value is None else value
            for value, default in ((oc, self.oc), (ky, self.ky), (kx, self.kx), (ic, self.ic))
        )
        return self.flatten_weight_index(oc, ky, kx, ic)

    def flatten_weight_index(self, oc, ky, kx, ic):
        return ((oc * self.size + ky) * self.size + kx) * self.channels + ic

    def accumulate(self, mask=1, w_address=None, **gather_options):
        """Return the sums of products, without the bias, as (n, oy, ox, oc)."""
        x, is_valid = self.gather(**gather_options)
        weights = self.load("weights", self.get_w_address() if w_address is None else w_address)
        sums = (x * is_valid * weights * mask).sum((-3, -2, -1))
        return np.broadcast_to(sums, self.case.shape)

    def finish(self, sums, bias=None):
        return self.store((sums + (self.bias if bias is None else bias)) * self.multiplier)

    def run(self, *args, **kwargs):
        return self.finish(self.accumulate(*args, **kwargs))


class Depthwise(Convolution):
    def __init__(self, rng, multiplier=1, **options):
        self.depth_multiplier = multiplier
        super().__init__(rng, **options)

    def create_case(self):
        size, batch, attrs = self.options
        x = self.create_input(batch, 4 * self.draw(2, 3), self.draw(8, 11), 4 * self.draw(2, 4))
        weights = self.create_weights((1, size, size, x.shape[-1] * self.depth_multiplier), 3)
        return self.create_layer(ax.depthwise_conv2d, x, weights, weights.shape[-1], **attrs)

    def get_depth(self):
        return 1

    def get_x_channel(self):
        return self.oc // self.depth_multiplier

    def flatten_weight_index(self, oc, ky, kx, ic):
        return (ky * self.size + kx) * self.case.shape[-1] + oc


class FullyConnected(Convolution):
    """The loop nest is (row, oc, k)."""

    def __init__(self, rng, row_count=None):
        self.row_count = row_count
        Kernel.__init__(self, rng)
        x, weights = self.case.inputs["x"], self.case.inputs["weights"]
        self.depth, self.bias = x.shape[1], self.case.arrays["bias"].astype(np.int64)
        self.row, self.oc, self.k = np.indices((*self.case.shape, self.depth), sparse=True)
        self.multiplier = x.scale * weights.scale / self.case.output.scale

    def create_case(self):
        x = self.create_input(self.row_count or self.draw(4, 8), 16 * self.draw(2, 5))
        weights = self.create_input(8 * self.draw(3, 5), x.shape[1])
        return self.create_layer(ax.fully_connected, x, weights, len(weights))

    def accumulate(self, mask=1, w_address=None, x_address=None):
        x = self.load("x", self.row * self.depth + self.k if x_address is None else x_address)
        weights = self.load(
            "weights", self.oc * self.depth + self.k if w_address is None else w_address
        )
        return np.broadcast_to((x * weights * mask).sum(-1), self.case.shape)


class Pooling(WindowKernel):
    def __init__(self, rng, kind, size=3, stride=2, padding="same"):
        self.attrs = {"kind": kind, "size": size, "stride": stride, "padding": padding}
        super().__init__(rng)
        self.set_loops(size, 1)
        self.x_channel = self.oc

    def create_case(self):
        return ax.pool2d(
            self.create_input(1, 12, 2 * self.draw(5, 7), 4 * self.draw(2, 4)), **self.attrs
        )

    def reduce(self, mask=True, count=None, **gather_options):
        x, is_valid = self.gather(**gather_options)
        if self.attrs["kind"] == "MAX":
            return np.where(is_valid & mask, x, -999).max((-3, -2, -1))
        count = is_valid.sum((-3, -2, -1)) if count is None else count
        return (x * is_valid * mask).sum((-3, -2, -1)) / count

    def run(self, *args, **kwargs):
        return self.store(self.reduce(*args, **kwargs))


class Elementwise(Kernel):
    """The loop variable is the flat index `i`."""

    def __init__(self, rng, op):
        self.op = op
        super().__init__(rng)
        self.i = np.arange(self.case.inputs["a"].data.size)

    def create_case(self):
        shape = 1, self.draw(4, 8), self.draw(4, 8), 16
        return getattr(ax, self.op)(self.create_input(*shape), self.create_input(*shape))

    def run(self, a_address=None, b_address=None, function=None):
        a, b = (
            self.load(name, self.i if address is None else address) * self.case.inputs[name].scale
            for name, address in (("a", a_address), ("b", b_address))
        )
        return self.store((function or getattr(np, self.op))(a, b) / self.case.output.scale)


class RealKernel(Kernel):
    """`build(x)` makes the case. A bug computes on `x`, the real values, and calls `quantize`."""

    def __init__(self, rng, build, shape):
        self.build, self.shape = build, shape
        super().__init__(rng)
        self.x = next(iter(self.case.inputs.values())).real

    def create_case(self):
        return self.build(self.create_input(*self.shape))

    def quantize(self, real):
        return self.store(real / self.case.output.scale)
