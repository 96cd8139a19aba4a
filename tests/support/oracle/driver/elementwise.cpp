// quantize, dequantize, multiply, add and subtract.
#include "arm_compute/runtime/NEON/functions/NEArithmeticAddition.h"
#include "arm_compute/runtime/NEON/functions/NEArithmeticSubtraction.h"
#include "arm_compute/runtime/NEON/functions/NEDequantizationLayer.h"
#include "arm_compute/runtime/NEON/functions/NEPixelWiseMultiplication.h"
#include "arm_compute/runtime/NEON/functions/NEQuantizationLayer.h"
#include "driver.h"
#include "tests/validation/reference/ArithmeticOperations.h"
#include "tests/validation/reference/DequantizationLayer.h"
#include "tests/validation/reference/PixelWiseMultiplication.h"
#include "tests/validation/reference/QuantizationLayer.h"

namespace
{
ConvertPolicy get_overflow_policy(Request &request) { return request.fields["overflow"] == "WRAP" ? ConvertPolicy::WRAP : ConvertPolicy::SATURATE; }

RoundingPolicy get_rounding_policy(Request &request)
{
    const auto &name = request.fields["rounding"];
    return name == "TO_ZERO" ? RoundingPolicy::TO_ZERO : name == "TO_NEAREST_UP" ? RoundingPolicy::TO_NEAREST_UP : RoundingPolicy::TO_NEAREST_EVEN;
}

// Runs the reference from a table keyed by the storage types of the inputs and the output.
Bytes dispatch_by_types(Request &request, const std::map<std::string, Handler> &table)
{
    std::string types;
    for (const auto &info : request.in) types += get_storage_name(info) + " ";
    const auto entry = table.find(types + get_storage_name(request.out));
    if (entry == table.end()) throw no_reference;
    return entry->second(request);
}

template <typename A, typename B, typename O>
Bytes run_multiply(Request &request)
{
    return to_bytes(ref::pixel_wise_multiplication<A, B, O>(get_input<A>(request, 0), get_input<B>(request, 1), request.get_number("scale"), get_overflow_policy(request), get_rounding_policy(request), request.out.data_type(), request.out.quantization_info()));
}

template <typename T>
Bytes run_arithmetic(Request &request)
{
    auto       out       = create_simple_tensor<T>(request.out);
    const auto operation = request.fields["op"] == "add" ? ref::ArithmeticOperation::ADD : ref::ArithmeticOperation::SUB;
    return to_bytes(ref::arithmetic_operation<T>(operation, get_input<T>(request, 0), get_input<T>(request, 1), out, get_overflow_policy(request)));
}

template <typename T, typename O>
Bytes run_quantize(Request &request)
{
    return to_bytes(ref::quantization_layer<T, O>(get_input<T>(request, 0), request.out.data_type(), request.out.quantization_info()));
}

template <typename T, typename O>
Bytes run_dequantize(Request &request) { return to_bytes(ref::dequantization_layer<O>(get_input<T>(request, 0))); }

Bytes run_multiply_reference(Request &request)
{
    return dispatch_by_types(request, {{"u8 u8 u8", run_multiply<u8, u8, u8>}, {"u8 u8 s16", run_multiply<u8, u8, s16>}, {"u8 s16 s16", run_multiply<u8, s16, s16>},
                                      {"s8 s8 s8", run_multiply<s8, s8, s8>}, {"s16 s16 s16", run_multiply<s16, s16, s16>}, {"s16 s16 s32", run_multiply<s16, s16, s32>},
                                      {"s32 s32 s32", run_multiply<s32, s32, s32>}, {"f16 f16 f16", run_multiply<half, half, half>}, {"f32 f32 f32", run_multiply<float, float, float>}});
}

Bytes run_arithmetic_reference(Request &request)
{
    return dispatch_by_types(request, {{"u8 u8 u8", run_arithmetic<u8>}, {"s8 s8 s8", run_arithmetic<s8>}, {"s16 s16 s16", run_arithmetic<s16>},
                                      {"s32 s32 s32", run_arithmetic<s32>}, {"f16 f16 f16", run_arithmetic<half>}, {"f32 f32 f32", run_arithmetic<float>}});
}

Bytes run_quantize_reference(Request &request)
{
    return dispatch_by_types(request, {{"f32 u8", run_quantize<float, u8>}, {"f32 s8", run_quantize<float, s8>}, {"f32 u16", run_quantize<float, u16>},
                                      {"f16 u8", run_quantize<half, u8>}, {"f16 s8", run_quantize<half, s8>}, {"f16 u16", run_quantize<half, u16>},
                                      {"u8 u8", run_quantize<u8, u8>}, {"u8 s8", run_quantize<u8, s8>}, {"u8 u16", run_quantize<u8, u16>},
                                      {"s8 u8", run_quantize<s8, u8>}, {"s8 s8", run_quantize<s8, s8>}});
}

Bytes run_dequantize_reference(Request &request)
{
    return dispatch_by_types(request, {{"u8 f32", run_dequantize<u8, float>}, {"s8 f32", run_dequantize<s8, float>}, {"s16 f32", run_dequantize<s16, float>},
                                      {"u8 f16", run_dequantize<u8, half>}, {"s8 f16", run_dequantize<s8, half>}, {"s16 f16", run_dequantize<s16, half>},
#ifdef IS_ACL_53
                                      {"s32 f16", run_dequantize<s32, half>},
#endif
                                      {"s32 f32", run_dequantize<s32, float>}});
}

const Operator operators[] = {
    {"quantize", [](Request &request) { return run_neon<NEQuantizationLayer, 0>(request); }, run_quantize_reference},
    {"dequantize", [](Request &request) { return run_neon<NEDequantizationLayer, 0>(request); }, run_dequantize_reference},
    {"multiply", [](Request &request) { return run_neon<NEPixelWiseMultiplication, 0, 1>(request, float(request.get_number("scale")), get_overflow_policy(request), get_rounding_policy(request)); }, run_multiply_reference},
    {"add", [](Request &request) { return run_neon<NEArithmeticAddition, 0, 1>(request, get_overflow_policy(request)); }, run_arithmetic_reference},
    {"subtract", [](Request &request) { return run_neon<NEArithmeticSubtraction, 0, 1>(request, get_overflow_policy(request)); }, run_arithmetic_reference},
};
} // namespace
