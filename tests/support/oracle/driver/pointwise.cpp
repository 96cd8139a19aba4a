// The unary and binary elementwise functions, and cast.
#include "arm_compute/runtime/NEON/functions/NEActivationLayer.h"
#include "arm_compute/runtime/NEON/functions/NECast.h"
#include "arm_compute/runtime/NEON/functions/NEElementwiseOperations.h"
#include "arm_compute/runtime/NEON/functions/NEElementwiseUnaryLayer.h"
#include "arm_compute/runtime/NEON/functions/NEPReluLayer.h"
#include "driver.h"
#include "tests/validation/reference/ElementwiseOperations.h"
#include "tests/validation/reference/ElementwiseUnary.h"

namespace
{
ActivationLayerInfo get_activation_info(Request &request)
{
    if (request.get_flag("approximate")) throw Reply{"invalid ACL's GELU has no tanh approximation"};
    return ActivationLayerInfo(activations.at(request.fields["op"]), request.has_field("alpha") ? request.get_number("alpha") : 0);
}

Bytes run_activation(Request &request) { return run_neon<NEActivationLayer, 0>(request, get_activation_info(request)); }

Bytes run_division(Request &request)
{
    return run_neon<NEElementwiseDivision, 0, 1>(request, request.get_activation());
}

template <typename T>
Bytes run_reference(Request &request)
{
    const auto &op  = request.fields["op"];
    const auto  x   = get_input<T>(request, 0);
    auto        out = create_simple_tensor<T>(request.out);
    if (binary_operations.count(op)) return to_bytes(ref::arithmetic_operation<T>(binary_operations.at(op), x, get_input<T>(request, 1), out));
    if constexpr (!std::is_same_v<T, s32>)
        if (activations.count(op)) return to_bytes(ref::activation_layer<T>(x, get_activation_info(request), out.quantization_info()));
    if constexpr (!std::is_same_v<T, s16>) return to_bytes(ref::elementwise_unary<T>(x, out, unary_operations.at(op)));
    throw no_reference;
}

Bytes dispatch_reference(Request &request)
{
    return std::map<std::string, Handler>{{"u8", run_reference<u8>}, {"s8", run_reference<s8>}, {"s16", run_reference<s16>}, {"s32", run_reference<s32>}, {"f16", run_reference<half>}, {"f32", run_reference<float>}}.at(get_storage_name(request.in[0]))(request);
}

const Operator operators[] = {
    {"leaky_relu", run_activation, dispatch_reference},
    {"gelu", run_activation, dispatch_reference},
    {"sqrt", run_activation, dispatch_reference},
    {"square", run_activation, dispatch_reference},
    {"absolute", run_neon<NEAbsLayer, 0>, dispatch_reference},
    {"exp", run_neon<NEExpLayer, 0>, dispatch_reference},
    {"rsqrt", run_neon<NERsqrtLayer, 0>, dispatch_reference},
    {"negate", run_neon<NENegLayer, 0>, dispatch_reference},
    {"maximum", run_neon<NEElementwiseMax, 0, 1>, dispatch_reference},
    {"minimum", run_neon<NEElementwiseMin, 0, 1>, dispatch_reference},
    {"squared_difference", run_neon<NEElementwiseSquaredDiff, 0, 1>, dispatch_reference},
    {"prelu", run_neon<NEPReluLayer, 0, 1>, dispatch_reference},
    {"divide", run_division, dispatch_reference},
    {"cast", [](Request &request) { return run_neon<NECast, 0>(request, ConvertPolicy::WRAP); }, nullptr},
};
} // namespace
