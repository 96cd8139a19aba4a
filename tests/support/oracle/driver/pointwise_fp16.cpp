// ACL's F16 kernels for the operators of pointwise.cpp, compiled from its source because Debian's
// library has none. Each is registered under its operator's name plus "_f16".
#include "driver.h"
#include "src/core/helpers/WindowHelpers.h"
#include "src/cpu/kernels/cast/generic/neon/fp16.cpp"
#include "src/cpu/kernels/elementwise_binary/generic/neon/fp16.cpp"
#include "src/cpu/kernels/elementwise_unary/generic/neon/fp16.cpp"

namespace arm_compute::cpu
{
void neon_fp16_activation(const ITensor *, ITensor *, const ActivationLayerInfo &, const Window &); // in pooling_fp16.cpp
}

namespace
{
Bytes run_function(Request &request)
{
    using Op = ArithmeticOperation;
    using cpu::neon_fp16_elementwise_binary;
    const std::map<Op, void (*)(const ITensor *, const ITensor *, ITensor *, const Window &)> binary_kernels = {
        {Op::MAX, neon_fp16_elementwise_binary<Op::MAX>}, {Op::MIN, neon_fp16_elementwise_binary<Op::MIN>}, {Op::DIV, neon_fp16_elementwise_binary<Op::DIV>},
        {Op::PRELU, neon_fp16_elementwise_binary<Op::PRELU>}, {Op::SQUARED_DIFF, neon_fp16_elementwise_binary<Op::SQUARED_DIFF>}};
    const auto   op     = request.fields["op"].substr(0, request.fields["op"].find("_f16"));
    const auto   type   = get_storage_name(request.in[0]);
    const Window window = calculate_max_window(request.out, Steps());
    return call_with_tensors(request, [&](ITensor *a, ITensor *b, ITensor *out) {
        if (binary_operations.count(op)) return binary_kernels.at(binary_operations.at(op))(a, b, out, window);
        if (unary_operations.count(op)) return cpu::neon_fp16_elementwise_unary(a, out, window, unary_operations.at(op), nullptr);
        if (activations.count(op)) return cpu::neon_fp16_activation(a, out, {activations.at(op), float(request.has_field("alpha") ? request.get_number("alpha") : 0)}, window);
        const auto kernel = type == "f16" ? cpu::neon_fp16_to_other_dt_cast : type == "s32" ? cpu::neon_s32_to_fp16_cast : type == "u8" ? cpu::neon_u8_to_fp16_cast : cpu::neon_qasymm8_signed_to_fp16_cast;
        kernel(a, out, ThreadInfo(), ConvertPolicy::WRAP, window);
    });
}

const bool is_registered = [] {
    for (const char *op : {"leaky_relu", "gelu", "sqrt", "square", "absolute", "exp", "rsqrt", "negate", "maximum", "minimum", "squared_difference", "prelu", "divide", "cast"})
        Operator(op + std::string("_f16"), run_function, nullptr);
    return true;
}();
} // namespace
