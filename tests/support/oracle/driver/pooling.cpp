// pool2d, max_unpool, mean, softmax and activation.
#include "arm_compute/runtime/NEON/functions/NEActivationLayer.h"
#include "arm_compute/runtime/NEON/functions/NEMaxUnpoolingLayer.h"
#include "arm_compute/runtime/NEON/functions/NEPoolingLayer.h"
#include "arm_compute/runtime/NEON/functions/NEReduceMean.h"
#include "arm_compute/runtime/NEON/functions/NESoftmaxLayer.h"
#include "driver.h"
#include "tests/validation/reference/MaxUnpoolingLayer.h"
#include "tests/validation/reference/PoolingLayer.h"
#include "tests/validation/reference/ReductionOperation.h"
#include "tests/validation/reference/SoftmaxLayer.h"

PoolingLayerInfo get_pooling_info(Request &request)
{
    const auto kind = request.fields["kind"] == "AVG" ? PoolingType::AVG : PoolingType::MAX;
    return PoolingLayerInfo(kind, request.get_size2d("size"), request.out.data_layout(), request.get_pad_stride(), request.fields["exclude_padding"] != "False");
}

// The case's axes count from the outermost; ACL's count from the innermost.
std::vector<int> get_acl_axes(Request &request)
{
    const int        rank = request.get_list("in0.shape").size();
    std::vector<int> result;
    for (int axis : request.get_list("axes")) result.push_back(axis < 0 ? -1 - axis : rank - 1 - axis);
    return result;
}

namespace
{
// PoolingLayerInfo has no activation field.
void reject_activation(Request &request)
{
    if (request.has_field("activation")) throw Reply{"invalid ACL's pooling takes no activation"};
}

Bytes run_neon_pool(Request &request)
{
    reject_activation(request);
    return run_neon<NEPoolingLayer, 0>(request, get_pooling_info(request));
}

// A case holds as S32 the indices that ACL takes as U32.
Bytes run_neon_unpool(Request &request)
{
    if (request.in[1].data_type() == DataType::S32) request.in[1].set_data_type(DataType::U32);
    return run_neon<NEMaxUnpoolingLayer, 0, 1>(request, get_pooling_info(request));
}

Bytes run_neon_mean(Request &request)
{
    Coordinates coordinates;
    for (int axis : get_acl_axes(request)) coordinates.set(coordinates.num_dimensions(), axis);
    const bool keep_dims = request.get_flag("keep_dims");
    request.check_status(NEReduceMean::validate(&request.in[0], coordinates, keep_dims, &request.out));
    Tensor in, out;
    in.allocator()->init(request.in[0]);
    out.allocator()->init(request.out);
    NEReduceMean function;
    function.configure(&in, coordinates, keep_dims, &out);
    in.allocator()->allocate();
    out.allocator()->allocate();
    write_tensor(in, request.data[0]);
    function.run();
    return read_tensor(out);
}

// One axis at a time, as ACL's ReduceMeanFixture does for the CPU.
template <typename T>
SimpleTensor<T> run_reference_mean(Request &request, SimpleTensor<T> x)
{
    for (int axis : get_acl_axes(request))
    {
        TensorShape shape = x.shape();
        x = ref::reduction_operation<T, T>(x, shape.set(axis, 1), axis, ReductionOperation::MEAN_SUM, x.data_type(), request.out.quantization_info(), RoundingPolicy::TO_NEAREST_UP);
    }
    return x;
}

template <typename T>
Bytes run_reference_layer(Request &request)
{
    const auto &op = request.fields["op"];
    const auto  q  = request.out.quantization_info();
    const auto  x  = get_input<T>(request, 0);
    if (op == "activation") return to_bytes(ref::activation_layer<T>(x, request.get_activation(), q));
    if constexpr (!std::is_same_v<T, s16>)
    {
        if (op == "softmax") return to_bytes(ref::softmax_layer<T>(x, request.get_number("beta"), 0));
        if (op == "mean") return to_bytes(run_reference_mean(request, x));
        if (op == "pool2d")
        {
            reject_activation(request);
            return to_bytes(ref::pooling_layer<T>(x, get_pooling_info(request), q, nullptr));
        }
        if constexpr (!std::is_same_v<T, s8>)
        {
            auto indices = get_input<uint32_t>(request, 1);
            return to_bytes(ref::max_unpooling_layer<T>(x, get_pooling_info(request), q, indices, request.out.tensor_shape(), DataLayout::NHWC));
        }
    }
    throw no_reference;
}

Bytes run_reference(Request &request)
{
    switch (request.in[0].data_type())
    {
        case DataType::QASYMM8: return run_reference_layer<u8>(request);
        case DataType::QASYMM8_SIGNED: return run_reference_layer<s8>(request);
        case DataType::QSYMM16: return run_reference_layer<s16>(request);
        case DataType::F16: return run_reference_layer<half>(request);
        case DataType::F32: return run_reference_layer<float>(request);
        default: throw no_reference;
    }
}

const Operator operators[] = {
    {"activation", [](Request &request) { return run_neon<NEActivationLayer, 0>(request, request.get_activation()); }, run_reference},
    {"softmax", [](Request &request) { return run_neon<NESoftmaxLayer, 0>(request, float(request.get_number("beta")), 0); }, run_reference},
    {"pool2d", run_neon_pool, run_reference},
    {"mean", run_neon_mean, run_reference},
    {"max_unpool", run_neon_unpool, run_reference},
};
} // namespace
