""".tflite files with random weights, structured as the converters structure published models."""

from dataclasses import replace

import numpy as np
import tflite

from acl_explore.networks.tflite.reader import FileGraph
from acl_explore.networks.tflite.writer import encode_model
from acl_explore.runtimes.litert.file_records import FileOperator, FileTensor

SAME, VALID = tflite.Padding.SAME, tflite.Padding.VALID
RELU, RELU6 = tflite.ActivationFunctionType.RELU, tflite.ActivationFunctionType.RELU6


def generate_inputs(network, seed=0):
    """Return an array for each input. Plain integers are small, since they are often indices."""
    rng, arrays = np.random.default_rng(seed), []
    for spec in map(network.graph.tensors.get, network.graph.inputs):
        dtype = spec.type.dtype
        low, high = (dtype.low, dtype.high) if dtype.is_quantized or dtype.bits == 8 else (0, 9)
        values = (
            rng.normal(size=spec.shape)
            if dtype.is_float
            else rng.integers(low, high + 1, spec.shape)
        )
        arrays.append(np.asarray(values).astype(dtype.storage))
    return arrays


class ModelBuilder:
    """Each operator's first input is tensor `current`, and its output becomes `current`.

    `type` is that of the activations. With `io_type`, the input and the output are converted.
    """

    def __init__(self, shape, type="INT8", io_type=None, seed=0):
        self.rng, self.type, self.io_type = np.random.default_rng(seed), type, io_type
        self.min_code = -128 if type == "INT8" else 0
        self.tensors, self.operators = [], []
        if io_type:
            self.current = self.add_io_tensor(shape)
            self.add_operator("QUANTIZE", [], self.add_activation(shape, 0.02, 131))
        else:
            self.current = self.add_activation(shape, 0.02, 131)

    @property
    def x(self):
        return self.tensors[self.current]

    def add_tensor(self, *fields, **keywords):
        self.tensors.append(FileTensor(f"t{len(self.tensors)}", *fields, **keywords))
        return len(self.tensors) - 1

    def add_activation(self, shape, scale, unsigned_offset):
        return self.add_tensor(self.type, tuple(shape), [scale], [self.min_code + unsigned_offset])

    def add_same_type_tensor(self, shape):
        return self.add_tensor(self.x.type, tuple(shape), self.x.scales, self.x.offsets)

    def add_io_tensor(self, shape):
        quantization = ([1 / 256], [0]) if self.io_type == "UINT8" else ()
        return self.add_tensor(self.io_type, tuple(shape), *quantization)

    def add_integers(self, values):
        return self.add_tensor("INT32", np.shape(values), data=np.int32(values))

    def add_constant(self, shape):
        data = self.rng.integers(self.min_code, self.min_code + 256, shape)
        return self.add_tensor(self.type, shape, [0.004], [self.min_code], data=np.asarray(data))

    def add_operator(self, name, other_inputs, output, table=None, **options):
        inputs = self.current, *other_inputs
        self.operators.append(FileOperator(name, inputs, (output,), table, options))
        self.current = output
        return output

    def _add_layer(
        self,
        name,
        table,
        weights_shape,
        axis,
        shape,
        activation,
        is_per_channel,
        zero_channel_scale=0,
        **options,
    ):
        """With `zero_channel_scale`, two channels have that tiny scale and so a huge bias."""
        channel_count, is_signed = weights_shape[axis], self.type == "INT8"
        scales = self.rng.uniform(0.5, 1.5, channel_count if is_signed and is_per_channel else 1)
        scales /= 64 * np.sqrt(np.prod(weights_shape) / channel_count)
        bias = self.rng.normal(0, 0.3, channel_count) / (scales * self.x.scale)
        if zero_channel_scale:
            scales[:2], bias[:2] = zero_channel_scale, (-(2**30), 2**30)
        offsets = np.full(len(scales), 0 if is_signed else 121)
        data = self.rng.integers(-120, 121, weights_shape) + offsets[0]
        inputs = (
            self.add_tensor(self.type, weights_shape, scales, offsets, axis * is_signed, data),
            self.add_tensor("INT32", bias.shape, scales * self.x.scale, 0 * offsets, data=bias),
        )
        output = self.add_activation(shape, *((6 / 255, 0) if activation else (0.04, 120)))
        options["FusedActivationFunction"] = activation
        return self.add_operator(name, inputs, output, table, **options)

    def add_convolution(
        self, channel_count, size=(1, 1), stride=1, activation=RELU, is_depthwise=False, **options
    ):
        _, *image_size, input_channel_count = self.x.shape
        margins = np.subtract(size, 1) * (options.get("Padding") == VALID)
        shape = 1, *(-((margins - image_size) // stride)).tolist(), channel_count
        layer = "CONV_2D", "Conv2DOptions", (channel_count, *size, input_channel_count), 0
        if is_depthwise:
            layer = "DEPTHWISE_CONV_2D", "DepthwiseConv2DOptions", (1, *size, channel_count), 3
            options["DepthMultiplier"] = channel_count // input_channel_count
        options |= {"StrideH": stride, "StrideW": stride}
        return self._add_layer(*layer, shape, activation, True, **options)

    def add_fully_connected(self, channel_count, activation=0, is_per_channel=False):
        weights_shape = channel_count, int(np.prod(self.x.shape))
        layer = "FULLY_CONNECTED", "FullyConnectedOptions", weights_shape, 0
        return self._add_layer(*layer, (1, channel_count), activation, is_per_channel)

    def add_pool(self, name, size, stride, shape, padding=VALID):
        options = {"FilterHeight": size[0], "FilterWidth": size[1], "Padding": padding}
        options |= {"StrideH": stride[0], "StrideW": stride[1]}
        return self.add_operator(
            name, [], self.add_same_type_tensor(shape), "Pool2DOptions", **options
        )

    def add_global_average(self):
        _, *size, channel_count = self.x.shape
        return self.add_pool("AVERAGE_POOL_2D", size, size, (1, 1, 1, channel_count))

    def add_mean(self, keep_dims=False):
        output = self.add_activation((1, *[1, 1] * keep_dims, self.x.shape[-1]), 0.013, 0)
        axes = self.add_integers([1, 2])
        return self.add_operator("MEAN", [axes], output, "ReducerOptions", KeepDims=keep_dims)

    def add_reshape(self, shape):
        output = self.add_same_type_tensor(np.empty(self.x.shape).reshape(shape).shape)
        return self.add_operator("RESHAPE", [self.add_integers(shape)], output)

    def add_binary(self, name, other, activation=0):
        output, table = self.add_activation(self.x.shape, 0.05, 90), f"{name.title()}Options"
        return self.add_operator(name, [other], output, table, FusedActivationFunction=activation)

    def add_classifier(self, class_count):
        self.add_global_average()
        self.add_reshape([1, -1])
        self.add_fully_connected(class_count)
        return self.add_softmax()

    def add_softmax(self):
        output = self.add_activation(self.x.shape, 1 / 256, 0)
        return self.add_operator("SOFTMAX", [], output, "SoftmaxOptions", Beta=1.0)

    def replace_tensor(self, index, **fields):
        self.tensors[index] = replace(self.tensors[index], **fields)

    def encode_file(self):
        if self.io_type:
            name = "DEQUANTIZE" if self.io_type == "FLOAT32" else "QUANTIZE"
            self.add_operator(name, [], self.add_io_tensor(self.x.shape))
        return encode_model(
            FileGraph(tuple(self.tensors), tuple(self.operators), (0,), (self.current,))
        )


def build_keyword_spotting():
    model = ModelBuilder((1, 49, 10, 1))
    model.add_convolution(64, (10, 4), 2)
    model.add_convolution(64, (3, 3), is_depthwise=True)
    model.add_convolution(64)
    model.add_classifier(12)
    return model.encode_file()


def build_visual_wake_words():
    model = ModelBuilder((1, 24, 24, 3))
    model.add_convolution(8, (3, 3), 2)
    model.add_convolution(8, (3, 3), is_depthwise=True, zero_channel_scale=1e-9)
    model.add_convolution(16, zero_channel_scale=1e-9)
    model.add_convolution(16, (3, 3), 2, is_depthwise=True)
    model.add_convolution(32, zero_channel_scale=1e-12)
    model.add_classifier(2)
    return model.encode_file()


def build_anomaly_detection():
    model = ModelBuilder((1, 640), io_type="FLOAT32")
    for channel_count, activation in (128, RELU), (8, RELU), (128, RELU), (640, 0):
        model.add_fully_connected(channel_count, activation)
    return model.encode_file()


def build_person_detection():
    model = ModelBuilder((1, 24, 24, 1))
    model.add_convolution(8, (3, 3), 2, RELU6, is_depthwise=True)
    model.add_convolution(16, activation=RELU6)
    model.add_global_average()
    model.add_convolution(2, activation=0)
    model.add_reshape([-1, 2])
    model.add_softmax()
    return model.encode_file()


def build_micro_speech():
    """As the first converter wrote it: uint8, and a fully connected layer that reads an image."""
    model = ModelBuilder((1, 1960), "UINT8")
    model.add_reshape([-1, 49, 40, 1])
    model.add_convolution(8, (10, 8), 2, is_depthwise=True)
    model.add_fully_connected(4)
    model.add_softmax()
    return model.encode_file()


def build_inception():
    model = ModelBuilder((1, 15, 15, 3), "UINT8")
    model.add_convolution(8, (7, 7), 2)
    stem = model.add_pool("MAX_POOL_2D", (3, 3), (2, 2), (1, 4, 4, 8), SAME)
    model.add_pool("AVERAGE_POOL_2D", (3, 3), (1, 1), (1, 4, 4, 8), SAME)
    branch, model.current = model.add_convolution(8, (1, 7)), stem
    model.add_convolution(8, (3, 3), activation=0)
    output = model.add_activation((1, 4, 4, 16), 0.03, 40)
    model.add_operator("CONCATENATION", [branch], output, "ConcatenationOptions", Axis=3)
    model.add_global_average()
    model.add_convolution(10, activation=0)
    model.add_operator("SQUEEZE", [], model.add_same_type_tensor((1, 10)))
    model.add_softmax()
    return model.encode_file()


def build_keras_resnet():
    """It has uint8 input and output, unfolded batch normalisation and a per-channel classifier."""
    model = ModelBuilder((1, 16, 16, 3), io_type="UINT8")
    model.add_binary("MUL", model.add_constant(()))
    model.add_binary("SUB", model.add_constant((3,)))
    padding = model.add_integers([[0, 0], [3, 3], [3, 3], [0, 0]])
    model.add_operator("PAD", [padding], model.add_same_type_tensor((1, 22, 22, 3)))
    model.add_convolution(16, (7, 7), 2, Padding=VALID)
    residual = model.add_pool("MAX_POOL_2D", (1, 1), (2, 2), (1, 4, 4, 16))
    model.add_binary("MUL", model.add_constant((16,)))
    model.add_binary("ADD", model.add_constant((16,)), RELU)
    model.add_convolution(16, (3, 3), activation=0)
    model.add_binary("ADD", residual, RELU)
    model.add_mean()
    model.add_fully_connected(10, is_per_channel=True)
    model.add_softmax()
    return model.encode_file()


def build_mobilenet_v3():
    model = ModelBuilder((1, 12, 12, 3), io_type="FLOAT32")
    model.add_convolution(16, (3, 3), 2, 0)
    model.add_operator("HARD_SWISH", [], model.add_activation(model.x.shape, 0.02, 18))
    image = model.add_convolution(16, (5, 5), is_depthwise=True)
    model.add_mean(keep_dims=True)
    model.add_convolution(16, activation=0)
    model.add_binary("ADD", model.add_constant(()), RELU6)
    gate, model.current = model.add_binary("MUL", model.add_constant(())), image
    model.add_binary("MUL", gate)
    model.add_mean()
    model.add_fully_connected(3)
    model.add_operator("LOGISTIC", [], model.add_activation((1, 3), 1 / 256, 0))
    return model.encode_file()


def build_dynamic_batch():
    """The converter declares 1 for every length that depends on the batch size."""
    model = ModelBuilder((1, 4, 4, 3))
    image, rows, scores = (
        model.add_convolution(4),
        model.add_reshape([1, -1, 4]),
        model.add_softmax(),
    )
    for index in 0, image:
        model.replace_tensor(index, dynamic_axes=(0,))
    for index in rows, scores:
        model.replace_tensor(index, shape=(1, 1, 4), dynamic_axes=(1,))
    return model.encode_file()


MODEL_BUILDERS = [
    build_keyword_spotting,
    build_visual_wake_words,
    build_anomaly_detection,
    build_person_detection,
    build_micro_speech,
    build_inception,
    build_keras_resnet,
    build_mobilenet_v3,
    build_dynamic_batch,
]
