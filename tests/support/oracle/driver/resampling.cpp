// resize_bilinear, resize_nearest, reduce_sum, reduce_max and arg_max.
#include "arm_compute/core/KernelDescriptors.h"
#include "arm_compute/runtime/NEON/functions/NEReductionOperation.h"
#include "arm_compute/runtime/NEON/functions/NEScale.h"
#include "driver.h"
#include "tests/validation/reference/ReductionOperation.h"
#include "tests/validation/reference/Scale.h"
#include "tests/validation/reference/Utils.h"

ScaleKernelInfo get_scale_info(Request &request)
{
    const auto interpolation = request.fields["op"].find("resize_bilinear") == 0 ? InterpolationPolicy::BILINEAR : InterpolationPolicy::NEAREST_NEIGHBOR;
    const auto sampling      = request.get_flag("half_pixel_centers") ? SamplingPolicy::CENTER : SamplingPolicy::TOP_LEFT;
    return ScaleKernelInfo(interpolation, BorderMode::REPLICATE, PixelValue(), sampling, false, request.get_flag("align_corners"));
}

ReductionOperation get_reduction(Request &request)
{
    using Op = ReductionOperation;
    static const std::map<std::string, Op> operations = {{"mean", Op::MEAN_SUM}, {"reduce_sum", Op::SUM}, {"reduce_max", Op::MAX}, {"arg_max", Op::ARG_IDX_MAX}};
    const auto &op = request.fields["op"];
    return operations.at(op.substr(0, op.find("_f16")));
}

namespace
{
Bytes run_neon_resize(Request &request) { return run_neon<NEScale, 0>(request, get_scale_info(request)); }

size_t get_reduced_axis(Request &request) { return request.get_acl_axis(request.has_field("axis") ? "axis" : "axes"); }

// NEArgMinMaxLayer forwards to this function.
Bytes run_neon_reduction(Request &request)
{
    if (request.get_list("axes").size() > 1) throw Reply{"invalid NEReductionOperation takes one axis"};
    return run_neon<NEReductionOperation, 0>(request, unsigned(get_reduced_axis(request)), get_reduction(request), request.get_flag("keep_dims"));
}

template <typename T>
Bytes run_reference(Request &request)
{
    const auto x = get_input<T>(request, 0);
    const auto q = request.out.quantization_info();
    if (!request.has_field("size"))
    {
        const size_t axis  = get_reduced_axis(request);
        const auto   shape = TensorShape(x.shape()).set(axis, 1);
        if (request.fields["op"] == "arg_max") return to_bytes(ref::reduction_operation<T, s32>(x, shape, axis, get_reduction(request), DataType::S32));
        return to_bytes(ref::reduction_operation<T, T>(x, shape, axis, get_reduction(request), x.data_type(), q));
    }
    if constexpr (std::is_same_v<T, s32>) throw no_reference;
    else
    {
        const auto info       = get_scale_info(request);
        const auto get_factor = [&](int axis) { return (request.out.dimension(axis) + 0.5f) / x.shape()[axis]; }; // the product is truncated
        return to_bytes(ref::scale<T>(x, get_factor(0), get_factor(1), info.interpolation_policy, info.border_mode, T(0), info.sampling_policy, false, info.align_corners, q));
    }
}

Bytes dispatch_reference(Request &request)
{
    return std::map<std::string, Handler>{{"u8", run_reference<u8>}, {"s8", run_reference<s8>}, {"s32", run_reference<s32>}, {"f16", run_reference<half>}, {"f32", run_reference<float>}}.at(get_storage_name(request.in[0]))(request);
}

const Operator operators[] = {
    {"resize_bilinear", run_neon_resize, dispatch_reference},
    {"resize_nearest", run_neon_resize, dispatch_reference},
    {"reduce_sum", run_neon_reduction, dispatch_reference},
    {"reduce_max", run_neon_reduction, dispatch_reference},
    {"arg_max", run_neon_reduction, dispatch_reference},
};
} // namespace
