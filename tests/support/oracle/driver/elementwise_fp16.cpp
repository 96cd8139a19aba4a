// Debian's library has no F16 kernels, so ACL's sources for them are compiled here, and called on the
// window that their CpuKernel would configure. They are registered under the operator name plus "_f16".
#include "driver.h"
#include "src/core/helpers/WindowHelpers.h"
#include "src/cpu/kernels/add/generic/neon/fp16.cpp"
#include "src/cpu/kernels/dequantize/generic/neon/fp16.cpp"
#include "src/cpu/kernels/mul/generic/neon/fp16.cpp"
#include "src/cpu/kernels/quantize/generic/neon/fp16.cpp"
#include "src/cpu/kernels/sub/neon/fp16.cpp"

namespace
{
template <typename Kernel>
Bytes call_kernel(Request &request, Kernel kernel)
{
    const Window window = calculate_squashed_or_max_window(request.in.front(), request.in.back()).first;
    return call_with_tensors(request, [&](ITensor *a, ITensor *b, ITensor *out) { kernel(a, b, out, window); });
}

template <auto kernel>
Bytes run_arithmetic(Request &request)
{
    const auto policy = request.fields["overflow"] == "WRAP" ? ConvertPolicy::WRAP : ConvertPolicy::SATURATE;
    return call_kernel(request, [&](auto a, auto b, auto out, const Window &window) { kernel(a, b, out, policy, window); });
}

Bytes run_multiply(Request &request)
{
    return call_kernel(request, [&](auto a, auto b, auto out, const Window &window) { cpu::mul_F16_F16_F16(a, b, out, window, request.get_number("scale")); });
}

Bytes run_quantize(Request &request)
{
    const auto type = get_storage_name(request.out);
    if (request.out.data_type() == DataType::QSYMM8) throw Reply{"skip no such kernel"};
    const auto kernel = type == "u8" ? cpu::fp16_u8_run_quantize_qasymm8 : type == "s8" ? cpu::fp16_i8_run_quantize_qasymm8 : cpu::fp16_run_quantize_qasymm16;
    return call_kernel(request, [&](auto x, auto, auto out, const Window &window) { kernel(x, out, window); });
}

Bytes run_dequantize(Request &request)
{
    return call_kernel(request, [&](auto x, auto, auto out, const Window &) { cpu::fp16_run_dequantization_core(x, out, calculate_max_window(request.in[0], Steps())); });
}

const Operator operators[] = {
    {"multiply_f16", run_multiply, nullptr},
    {"add_f16", run_arithmetic<cpu::add_fp16_neon>, nullptr},
    {"subtract_f16", run_arithmetic<cpu::sub_same_neon_fp16>, nullptr},
    {"quantize_f16", run_quantize, nullptr},
    {"dequantize_f16", run_dequantize, nullptr},
};
} // namespace
