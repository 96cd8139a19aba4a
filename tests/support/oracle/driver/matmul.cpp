// matmul. Its reference is the sequence of calls in ACL's MatMulFixture, for one matrix at a time.
#include "arm_compute/core/utils/quantization/AsymmHelpers.h"
#include "arm_compute/function_info/MatMulInfo.h"
#include "arm_compute/runtime/NEON/functions/NEMatMul.h"
#include "driver.h"
#include "tests/validation/reference/GEMM.h"
#include "tests/validation/reference/GEMMLowp.h"

namespace
{
Bytes run_neon_matmul(Request &request)
{
    for (auto &info : request.in) info.set_are_values_constant(false);
    return run_neon<NEMatMul, 0, 1>(request, MatMulInfo().adj_lhs(request.get_flag("transpose_a")).adj_rhs(request.get_flag("transpose_b")), CpuMatMulSettings());
}

template <typename T>
SimpleTensor<T> get_matrix(Request &request, int input_index, size_t batch_index)
{
    TensorInfo info = request.in[input_index];
    info.set_tensor_shape(TensorShape(info.dimension(0), info.dimension(1)));
    const auto matrix = create_simple_tensor<T>(info, request.data[input_index].substr(batch_index * info.total_size(), info.total_size()));
    return request.get_flag(input_index ? "transpose_b" : "transpose_a") ? transpose_matrix(matrix) : matrix;
}

template <typename T>
Bytes run_reference(Request &request)
{
    const TensorShape shape(request.out.dimension(0), request.out.dimension(1));
    Bytes             result;
    for (size_t i = 0; i < request.out.tensor_shape().total_size_upper(2); ++i)
    {
        const auto a = get_matrix<T>(request, 0, i), b = get_matrix<T>(request, 1, i);
        if constexpr (std::is_integral_v<T>)
        {
            const auto qa = a.quantization_info().uniform(), qb = b.quantization_info().uniform(), q = request.out.quantization_info().uniform();
            s32        multiplier, shift;
            quantization::calculate_quantized_multiplier(qa.scale * qb.scale / q.scale, &multiplier, &shift);
            const auto sums = ref::gemmlowp_matrix_multiply_core<s32, T, T>(a, b, shape, -qa.offset, -qb.offset);
            result += to_bytes(ref::gemmlowp_quantize_down_scale_by_fixedpoint<s32, T>(sums, {multiplier}, {shift}, q.offset, std::numeric_limits<s32>::min(), std::numeric_limits<s32>::max()));
        }
        else result += to_bytes(ref::gemm<T>(a, b, create_simple_tensor<T>(TensorInfo(shape, 1, a.data_type()), Bytes(shape.total_size() * sizeof(T), '\0')), 1.f, 0.f));
    }
    return result;
}

Bytes dispatch_reference(Request &request)
{
    return std::map<std::string, Handler>{{"u8", run_reference<u8>}, {"s8", run_reference<s8>}, {"f16", run_reference<half>}, {"f32", run_reference<float>}}.at(get_storage_name(request.in[0]))(request);
}

const Operator registered{"matmul", run_neon_matmul, dispatch_reference};
} // namespace
