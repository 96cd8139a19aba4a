// ACL's F16 kernels for the operators of pooling.cpp and resampling.cpp, compiled from its source because Debian's
// library has none. Each is called as its CpuKernel would call it, and is registered under its name plus "_f16".
#include "arm_compute/core/KernelDescriptors.h"
#include "driver.h"
#include "src/core/NEON/kernels/arm_conv/pooling/pooling_fp16.cpp"
#include "src/core/NEON/kernels/arm_conv/pooling/kernels/a64_fp16_nhwc_avg_3x3_s1_output2x2_depthfirst/generic.cpp"
#include "src/core/NEON/kernels/arm_conv/pooling/kernels/a64_fp16_nhwc_avg_generic_depthfirst/generic.cpp"
#include "src/core/NEON/kernels/arm_conv/pooling/kernels/a64_fp16_nhwc_max_2x2_s1_output2x2_depthfirst/generic.cpp"
#include "src/core/NEON/kernels/arm_conv/pooling/kernels/a64_fp16_nhwc_max_generic_depthfirst/generic.cpp"
#include "src/core/NEON/kernels/arm_conv/pooling/kernels/cpp_nhwc_1x1_stride_any_depthfirst/generic.cpp"
#include "src/core/helpers/WindowHelpers.h"
#include "src/cpu/kernels/activation/generic/neon/fp16.cpp"
#include "src/cpu/kernels/maxunpool/generic/neon/fp16.cpp"
#include "src/cpu/kernels/pool2d/neon/fp16.cpp"
#include "src/cpu/kernels/reduction_layer/generic/neon/fp16.cpp"
#include "src/cpu/kernels/scale/neon/fp16.cpp"
#include "src/cpu/kernels/softmax/generic/neon/fp16.cpp"

PoolingLayerInfo get_pooling_info(Request &request);
std::vector<int> get_acl_axes(Request &request);
ScaleKernelInfo get_scale_info(Request &request);
ReductionOperation get_reduction(Request &request);

namespace
{
template <typename Kernel>
Bytes call_kernel(const TensorInfo &in_info, const Bytes &data, const TensorInfo &out_info, Kernel kernel)
{
    Tensor in, out;
    in.allocator()->init(in_info);
    out.allocator()->init(out_info);
    in.allocator()->allocate();
    out.allocator()->allocate();
    write_tensor(in, data);
    kernel(&in, &out);
    return read_tensor(out);
}

Bytes run_activation_f16(Request &request)
{
    const Window window = calculate_squashed_or_max_window(request.in[0]).first;
    return call_kernel(request.in[0], request.data[0], request.out, [&](auto x, auto out) { cpu::neon_fp16_activation(x, out, request.get_activation(), window); });
}

Bytes run_softmax_f16(Request &request)
{
    Window window = calculate_max_window(request.out, Steps());
    window.set(0, Window::Dimension(0, 1, 1));
    return call_kernel(request.in[0], request.data[0], request.out, [&](auto x, auto out) { cpu::neon_fp16_softmax<false>(x, nullptr, out, request.get_number("beta"), 0, window, nullptr); });
}

Bytes run_reduction_f16(Request &request)
{
    const std::array kernels = {cpu::reduce_RedOpX_reduceX_float16_8, cpu::reduce_RedOpYZW_reduceY_float16_8,
                                cpu::reduce_RedOpYZW_reduceZ_float16_8, cpu::reduce_RedOpYZW_reduceW_float16_8};
    TensorInfo info = request.in[0];
    Bytes      data = request.data[0];
    const bool is_index  = request.has_field("axis");
    const auto operation = get_reduction(request);
    for (int axis : is_index ? std::vector{int(request.get_acl_axis("axis"))} : get_acl_axes(request))
    {
        const TensorInfo reduced(TensorShape(info.tensor_shape()).set(axis, 1), 1, is_index ? DataType::S32 : DataType::F16);
        data = call_kernel(info, data, reduced, [&](auto x, auto out) { kernels.at(axis)(calculate_max_window(info, Steps()), x, out, operation); });
        info = reduced;
    }
    return data;
}

Bytes run_resize_f16(Request &request)
{
    const auto  info   = get_scale_info(request);
    const float offset = info.sampling_policy == SamplingPolicy::CENTER ? 0.5f : 0.f;
    return call_kernel(request.in[0], request.data[0], request.out, [&](auto x, auto out) {
        cpu::fp16_common_neon_scale(x, out, nullptr, nullptr, nullptr, info.interpolation_policy, info.border_mode, PixelValue(), offset, info.align_corners, calculate_max_window(request.out, Steps()));
    });
}

void run_assembly_pooling(const PoolingLayerInfo &info, ITensor *x, ITensor *out)
{
    namespace assembly = arm_conv::pooling;
    const auto &p      = info.pad_stride_info;
    const auto &from = x->info()->tensor_shape(), &to = out->info()->tensor_shape();
    const assembly::PoolingArgs args(
        &CPUInfo::get(), info.pool_type == PoolingType::AVG ? assembly::PoolingType::AVERAGE : assembly::PoolingType::MAX,
        {unsigned(info.pool_size.y()), unsigned(info.pool_size.x())}, {p.stride().second, p.stride().first}, info.exclude_padding,
        from[3], from[2], from[1], from[0], to[2], to[1], {p.pad_left(), p.pad_top(), p.pad_right(), p.pad_bottom()}, nullptr);
    const auto        kernel = assembly::pooling<__fp16, __fp16>(args);
    std::vector<char> workspace(kernel->get_working_size(1));
    kernel->execute(x->buffer(), out->buffer(), workspace.data(), 0, 1);
}

Bytes run_pool_f16(Request &request)
{
    const PoolingLayerInfo info = get_pooling_info(request);
    return call_kernel(request.in[0], request.data[0], request.out, [&](auto x, auto out) {
        if (!is_pool_region_entirely_outside_input(info)) return run_assembly_pooling(info, x, out);
        const Window window = calculate_max_window(request.out, Steps());
        Window       source(window);
        source.set(0, Window::Dimension(0, 1, 1));
        source.set(1, Window::Dimension(0, request.in[0].dimension(1), info.pad_stride_info.stride().first));
        source.set(2, Window::Dimension(0, request.in[0].dimension(2), info.pad_stride_info.stride().second));
        PoolingLayerInfo copy = info;
        cpu::poolingMxN_fp16_neon_nhwc(x, out, nullptr, copy, source, window);
    });
}

Bytes run_unpool_f16(Request &request)
{
    Tensor indices;
    indices.allocator()->init(request.in[1]);
    indices.allocator()->allocate();
    write_tensor(indices, request.data[1]);
    return call_kernel(request.in[0], request.data[0], request.out, [&](auto x, auto out) {
        write_tensor(*out, Bytes(request.out.total_size(), '\0'));
        cpu::neon_fp16_maxunpooling(x, &indices, out, calculate_max_window(request.in[0], Steps()));
    });
}

const Operator operators[] = {
    {"max_unpool_f16", run_unpool_f16, nullptr},
    {"activation_f16", run_activation_f16, nullptr},
    {"softmax_f16", run_softmax_f16, nullptr},
    {"mean_f16", run_reduction_f16, nullptr},
    {"reduce_sum_f16", run_reduction_f16, nullptr},
    {"reduce_max_f16", run_reduction_f16, nullptr},
    {"arg_max_f16", run_reduction_f16, nullptr},
    {"resize_bilinear_f16", run_resize_f16, nullptr},
    {"resize_nearest_f16", run_resize_f16, nullptr},
    {"pool2d_f16", run_pool_f16, nullptr},
};
} // namespace
