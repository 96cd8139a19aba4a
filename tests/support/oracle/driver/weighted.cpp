// fully_connected, gemmlowp, output_stage, the convolutions, and the reordering of weights.
#include "arm_compute/core/utils/quantization/AsymmHelpers.h"
#include "arm_compute/runtime/NEON/functions/NEConv3D.h"
#include "arm_compute/runtime/NEON/functions/NEConvolutionLayer.h"
#include "arm_compute/runtime/NEON/functions/NEDeconvolutionLayer.h"
#include "arm_compute/runtime/NEON/functions/NEDepthwiseConvolutionLayer.h"
#include "arm_compute/runtime/NEON/functions/NEFullyConnectedLayer.h"
#include "arm_compute/runtime/NEON/functions/NEGEMMLowpMatrixMultiplyCore.h"
#include "arm_compute/runtime/NEON/functions/NEGEMMLowpOutputStage.h"
#include "arm_compute/runtime/NEON/functions/NEReorderLayer.h"
#include "arm_compute/core/utils/math/Math.h"
#include "driver.h"
#include "src/cpu/kernels/CpuDirectConv3dKernel.h"
#include "src/cpu/operators/CpuDepthwiseConv2d.h"
#include "tests/validation/reference/Conv3D.h"
#include "tests/validation/reference/ConvolutionLayer.h"
#include "tests/validation/reference/DeconvolutionLayer.h"
#include "tests/validation/reference/DepthwiseConvolutionLayer.h"
#include "tests/validation/reference/FullyConnectedLayer.h"
#include "tests/validation/reference/GEMMLowp.h"
#include "tests/validation/reference/Reorder.h"

namespace
{
Size3D get_size3d(Request &request, const std::string &key)
{
    const auto v = request.get_list(key);
    return Size3D(v[2], v[1], v[0]);
}

Conv3dInfo get_conv3d_info(Request &request)
{
    const auto p = request.get_list("padding");
    return Conv3dInfo(get_size3d(request, "stride"), Padding3D(p[4], p[5], p[2], p[3], p[0], p[1]), request.get_activation(), get_size3d(request, "dilation"), DimensionRoundingType::FLOOR, false);
}

// The reference always takes a bias, so an absent one is zeros.
template <typename B>
SimpleTensor<B> get_bias(Request &request, size_t input_index, size_t channels)
{
    if (input_index < request.in.size()) return get_input<B>(request, input_index);
    return create_simple_tensor<B>(TensorInfo(TensorShape(channels), 1, std::is_same_v<B, s32> ? DataType::S32 : request.out.data_type()), Bytes(channels * sizeof(B), '\0'));
}

// ACL's tests follow a layer's reference with the activation's.
template <typename T>
Bytes apply_activation(Request &request, const SimpleTensor<T> &t)
{
    return request.get_activation().enabled() ? to_bytes(ref::activation_layer<T>(t, request.get_activation(), t.quantization_info())) : to_bytes(t);
}

// A layer's reference on inputs of type T and weights of type W, with a bias of type B and sums of type A.
template <typename T, typename W, typename B, typename A = B>
Bytes run_reference_layer(Request &request)
{
    const auto &op    = request.fields["op"];
    const auto &shape = request.out.tensor_shape();
    const auto  q     = request.out.quantization_info();
    const auto  x     = get_input<T>(request, 0);
    const auto  w     = get_input<W>(request, 1);
    if (op == "conv2d")
        return apply_activation(request, ref::convolution_layer(x, w, get_bias<B>(request, 2, shape[2]), shape, request.get_pad_stride(), request.get_size2d("dilation"), 1, q));
    if (op == "transpose_conv2d")
        return to_bytes(ref::deconvolution_layer(x, w, get_bias<B>(request, 2, shape[2]), shape, request.get_pad_stride(), q));
    if (op == "depthwise_conv2d")
        return apply_activation(request, ref::depthwise_convolution(x, w, get_bias<B>(request, 2, shape[2]), shape, request.get_pad_stride(), shape[2] / x.shape()[2], request.get_size2d("dilation"), q));
    if constexpr (std::is_same_v<T, W>)
    {
        if (op == "fully_connected")
            return apply_activation(request, ref::fully_connected_layer<T, B>(x, request.get_flag("transposed") ? transpose_matrix(w) : w, get_bias<B>(request, 2, shape[0]), shape, q));
        auto out = create_simple_tensor<T>(request.out);
        return apply_activation(request, ref::conv3d<T, B, A>(x, w, get_bias<B>(request, 2, shape[0]), out, get_conv3d_info(request)));
    }
    throw no_reference;
}

Bytes run_layer_reference(Request &request)
{
    const auto types = get_storage_name(request.in[0]) + " " + get_storage_name(request.in[1]) + " " + get_storage_name(request.out);
    if (types == "u8 u8 u8") return run_reference_layer<u8, u8, s32>(request);
    if (types == "u8 s8 u8") return run_reference_layer<u8, s8, s32>(request);
    if (types == "s8 s8 s8") return run_reference_layer<s8, s8, s32>(request);
    if (types == "f16 f16 f16") return run_reference_layer<half, half, half, float>(request);
    if (types == "f32 f32 f32") return run_reference_layer<float, float, float>(request);
    throw no_reference;
}

Bytes run_fully_connected(Request &request)
{
    FullyConnectedLayerInfo info;
    info.activation_info   = request.get_activation();
    info.transpose_weights = !request.get_flag("transposed");
    info.enable_fast_math  = request.get_flag("fast_math");
    // Inputs of more than two dimensions are flattened in memory order, so the weights need no reordering.
    info.weights_trained_layout = request.in[0].data_layout();
    if (!request.has_field("weight_format")) return run_neon<NEFullyConnectedLayer, 0, 1, 2>(request, info);

    // The client has reordered the weights. Their TensorInfo has the logical shape and the padded strides.
    const auto  format = WeightFormat(request.get_number("weight_format"));
    const auto  shape  = request.get_list("weight_shape");
    TensorInfo &weights = request.in[1];
    const size_t element_size = weights.element_size(), byte_count = weights.total_size();
    const size_t padded_depth = ceil_to_multiple(size_t(shape[1]), size_t(block_by(format)));
    const Strides strides(element_size, element_size * padded_depth * interleave_by(format), byte_count);
    const auto quantization = weights.quantization_info();
    weights.init(TensorShape(shape[0], shape[1]), 1, weights.data_type(), strides, 0, byte_count);
    weights.set_quantization_info(quantization).set_is_resizable(false);
    info.transpose_weights = false;
    const WeightsInfo weights_info(false, 1, 1, shape[0], false, format);
    if (request.get_flag("kernel_only"))
    {
        WeightFormat expected = format;
        const Status status   = NEFullyConnectedLayer::has_opt_impl(expected, &request.in[0], &weights, request.get_optional_input(2), &request.out, info, weights_info);
        return status && expected == format ? "FIXED_FORMAT" : "NONE";
    }
    return run_neon<NEFullyConnectedLayer, 0, 1, 2>(request, info, weights_info);
}

// With `kernel_only`, the convolutions reply with the name of what ACL would run.
Bytes run_conv2d(Request &request)
{
    static const char *methods[] = {"GEMM", "GEMM_CONV2D", "DIRECT", "INDIRECT", "WINOGRAD", "FFT"};
    if (request.get_flag("kernel_only"))
        return methods[int(NEConvolutionLayer::get_convolution_method(&request.in[0], &request.in[1], &request.out, request.get_pad_stride(), WeightsInfo(), request.get_size2d("dilation"), request.get_activation(), request.get_flag("fast_math")))];
    return run_neon<NEConvolutionLayer, 0, 1, 2>(request, request.get_pad_stride(), WeightsInfo(), request.get_size2d("dilation"), request.get_activation(), request.get_flag("fast_math"));
}

Bytes run_deconvolution(Request &request)
{
    if (request.has_field("activation") || request.get_size2d("dilation").area() > 1) throw Reply{"invalid NEDeconvolutionLayer takes no activation or dilation"};
    return run_neon<NEDeconvolutionLayer, 0, 1, 2>(request, request.get_pad_stride());
}

Bytes run_depthwise(Request &request)
{
    const unsigned multiplier = std::max<size_t>(1, request.in[1].dimension(0) / request.in[0].dimension(0));
    const ConvolutionInfo info{request.get_pad_stride(), multiplier, request.get_activation(), request.get_size2d("dilation")};
    if (request.get_flag("kernel_only"))
        return cpu::CpuDepthwiseConv2d::get_depthwiseconvolution_function(&request.in[0], &request.in[1], request.get_optional_input(2), &request.out, info) == DepthwiseConvolutionFunction::GENERIC ? "GENERIC" : "OPTIMIZED";
    return run_neon<NEDepthwiseConvolutionLayer, 0, 1, 2>(request, request.get_pad_stride(), multiplier, request.get_activation(), request.get_size2d("dilation"));
}

Bytes run_conv3d(Request &request)
{
    if (request.has_field("weights_layout")) request.in[1].set_data_layout(request.get_layout("weights_layout"));
    if (request.has_field("output_layout")) request.out.set_data_layout(request.get_layout("output_layout"));
    if (!request.get_flag("kernel_only")) return run_neon<NEConv3D, 0, 1, 2>(request, get_conv3d_info(request));
    cpu::kernels::CpuDirectConv3dKernel kernel;
    kernel.configure(&request.in[0], &request.in[1], request.get_optional_input(2), &request.out, get_conv3d_info(request));
    return kernel.name();
}

// Both reorder weights whose memory layout is [in, out], although their shape is given as [out, in].
Bytes run_reorder(Request &request)
{
    if (request.out.data_type() == DataType::U16) request.out.set_data_type(DataType::BFLOAT16);
    return run_neon<NEReorderLayer, 0>(request, WeightFormat::OHWI, WeightFormat::OHWIo4);
}

Bytes run_reorder_reference(Request &request)
{
    const auto format = request.fields["weight_format"] == "OHWIo8" ? WeightFormat::OHWIo8 : WeightFormat::OHWIo4;
#ifdef IS_ACL_53
    return to_bytes(ref::reorder_layer<float, float>(get_input<float>(request, 0), request.out.tensor_shape(), format, DataType::F32, true));
#else
    return to_bytes(ref::reorder_layer<float>(get_input<float>(request, 0), request.out.tensor_shape(), format));
#endif
}

template <typename T>
Bytes run_gemmlowp(Request &request)
{
    const auto offset = [&](int i) { return request.in[i].quantization_info().uniform().offset; };
    return to_bytes(ref::gemmlowp_matrix_multiply_core<s32, T, T>(get_input<T>(request, 0), get_input<T>(request, 1), request.out.tensor_shape(), offset(0), offset(1)));
}

Bytes run_gemmlowp_reference(Request &request)
{
    const auto types = get_storage_name(request.in[0]) + " " + get_storage_name(request.in[1]) + " " + get_storage_name(request.out);
    if (types == "u8 u8 s32") return run_gemmlowp<u8>(request);
    if (types == "s8 s8 s32") return run_gemmlowp<s8>(request);
    throw no_reference;
}

// With a `shift`, `multiplier` is already encoded. Without one it is real, and ACL encodes it.
GEMMLowpOutputStageInfo get_stage_info(Request &request)
{
    GEMMLowpOutputStageInfo info;
    info.type             = GEMMLowpOutputStageType::QUANTIZE_DOWN_FIXEDPOINT;
    info.output_data_type = request.out.data_type();
    info.gemmlowp_offset  = request.out.quantization_info().uniform().offset;
    const auto multipliers = request.get_list("multiplier"), shifts = request.get_list("shift");
    for (size_t i = 0; i < std::max(multipliers.size(), shifts.size()); ++i)
    {
        const double multiplier = multipliers[i % multipliers.size()];
        if (!shifts.empty())
            std::tie(info.gemmlowp_multiplier, info.gemmlowp_shift) = std::pair<s32, s32>(multiplier, shifts[i % shifts.size()]);
        else if (const Status status = quantization::calculate_quantized_multiplier(multiplier, &info.gemmlowp_multiplier, &info.gemmlowp_shift); !status)
            request.check_status(status);
        info.gemmlowp_multipliers.push_back(info.gemmlowp_multiplier);
        info.gemmlowp_shifts.push_back(info.gemmlowp_shift);
    }
    if (request.has_field("bounds"))
    {
        info.gemmlowp_min_bound = request.get_list("bounds").at(0);
        info.gemmlowp_max_bound = request.get_list("bounds").at(1);
    }
    return info;
}

// Only a GEMM's fused stage reads per-channel multipliers. Each row of x is the bias of a product of zeros.
Bytes run_fused_output_stage(Request &request)
{
    auto         stage     = get_stage_info(request);
    const size_t width     = request.out.dimension(0);
    const bool   is_signed = request.out.data_type() == DataType::QASYMM8_SIGNED;
    if (!request.has_field("bounds"))
        std::tie(stage.gemmlowp_min_bound, stage.gemmlowp_max_bound) = is_signed ? std::pair(-128, 127) : std::pair(0, 255);
    stage.is_quantized_per_channel = true;
    GEMMInfo gemm_info;
    gemm_info.set_gemmlowp_output_stage(stage);

    const auto dtype = is_signed ? DataType::QASYMM8_SIGNED : DataType::QASYMM8;
    Request    row   = request;
    row.in  = {TensorInfo(TensorShape(1), 1, dtype, QuantizationInfo(1.f, 0)), TensorInfo(TensorShape(width), 1, dtype, QuantizationInfo(1.f, 0)), TensorInfo(TensorShape(width), 1, DataType::S32)};
    row.out = TensorInfo(TensorShape(width), 1, request.out.data_type(), request.out.quantization_info());
    auto       sums = get_input<s32>(request, 0);
    const auto bias = get_bias<s32>(request, 1, width);
    for (int i = 0; i < sums.num_elements(); ++i) sums[i] = uint32_t(sums[i]) + bias[i % width];
    Bytes result;
    for (size_t start = 0; start < sums.size(); start += 4 * width)
    {
        row.data = {Bytes(1, '\0'), Bytes(width, '\0'), to_bytes(sums).substr(start, 4 * width)};
        result += run_neon<NEGEMMLowpMatrixMultiplyCore, 0, 1, 2>(row, gemm_info);
    }
    return result;
}

Bytes run_neon_output_stage(Request &request)
{
    if (request.get_flag("is_per_channel")) return run_fused_output_stage(request);
    return run_neon<NEGEMMLowpOutputStage, 0, 1>(request, get_stage_info(request));
}

template <typename T>
Bytes run_output_stage(Request &request)
{
    const auto info = get_stage_info(request);
    return to_bytes(ref::gemmlowp_quantize_down_scale_by_fixedpoint<s32, T>(
        get_input<s32>(request, 0), get_bias<s32>(request, 1, request.out.dimension(0)), info.gemmlowp_multipliers, info.gemmlowp_shifts,
        info.gemmlowp_offset, info.gemmlowp_min_bound, info.gemmlowp_max_bound));
}

Bytes run_output_stage_reference(Request &request)
{
    const auto types = get_storage_name(request.in[0]) + " " + get_storage_name(request.out);
    if (types == "s32 u8") return run_output_stage<u8>(request);
    if (types == "s32 s8") return run_output_stage<s8>(request);
    if (types == "s32 s16") return run_output_stage<s16>(request);
    throw no_reference;
}

const Operator operators[] = {
    {"fully_connected", run_fully_connected, run_layer_reference},
    {"conv2d", run_conv2d, run_layer_reference},
    {"depthwise_conv2d", run_depthwise, run_layer_reference},
    {"transpose_conv2d", run_deconvolution, run_layer_reference},
    {"conv3d", run_conv3d, run_layer_reference},
    {"reorder", run_reorder, run_reorder_reference},
    {"gemmlowp", [](Request &request) { return run_neon<NEGEMMLowpMatrixMultiplyCore, 0, 1, 2>(request, GEMMInfo()); }, run_gemmlowp_reference},
    {"output_stage", run_neon_output_stage, run_output_stage_reference},
};
} // namespace
