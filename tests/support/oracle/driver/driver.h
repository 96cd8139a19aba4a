// Declarations shared by the driver's operator families. A family is one .cpp beside this file that defines `Operator`s.
#pragma once
#include "arm_compute/function_info/ActivationLayerInfo.h"
#include "arm_compute/runtime/Tensor.h"
#include "tests/SimpleTensor.h"
#include "tests/validation/reference/ActivationLayer.h"

#include <cstring>
#include <map>
#include <string>
#include <vector>

// The reference's signatures after 24.11.
#if __has_include("tests/validation/reference/TopKV.h")
#define IS_ACL_53
#endif

using namespace arm_compute;
using test::SimpleTensor;
namespace ref = test::validation::reference;
using Bytes = std::string;
using u8    = uint8_t;
using s8    = int8_t;
using u16   = uint16_t;
using s16   = int16_t;
using s32   = int32_t;

// Thrown to end a request with this reply: "invalid WHY", "skip WHY" or, when only validating, "ok 0".
struct Reply { std::string line; };
inline const Reply no_reference{"skip no reference for these types"};

struct Request
{
    std::map<std::string, std::string> fields; // the case's attrs among them, each flattened to a list
    std::vector<TensorInfo>            in;    // shapes are in ACL's order, innermost first
    std::vector<Bytes>                 data;
    TensorInfo                         out;

    std::vector<double> get_list(const std::string &key);
    double              get_number(const std::string &key) { return get_list(key).at(0); }
    bool                has_field(const std::string &key) { return !fields[key].empty(); }
    bool                get_flag(const std::string &key) { return fields[key] == "True"; }
    TensorInfo          parse_tensor_info(const std::string &name);
    DataLayout          get_layout(const std::string &key);
    const TensorInfo   *get_optional_input(size_t i) { return i < in.size() ? &in[i] : nullptr; }

    ActivationLayerInfo get_activation(); // from `activation`, with ACL's parameters `a` and `b` if given
    Size2D              get_size2d(const std::string &key);
    PadStrideInfo       get_pad_stride();
    size_t              get_acl_axis(const std::string &key); // an axis of the first input, counted from the innermost

    // Ends the request if `status` is an error, or if `validate_only` is set.
    void check_status(const Status &status);
};

// A static Operator registers an operator's two implementations. Either may be null.
using Handler = Bytes (*)(Request &);
struct Operator { Operator(const std::string &name, Handler neon, Handler reference); };

// Dense bytes to and from an allocated tensor, whose rows ACL may have padded.
void  write_tensor(Tensor &tensor, const Bytes &data);
Bytes read_tensor(Tensor &tensor);

// The C type that holds an element: "u8", "s8", "u16", "s16", "u32", "s32", "f16" or "f32".
std::string get_storage_name(const TensorInfo &info);

// Validates, configures and runs function F on the inputs I... (null where absent), the output and `args`.
template <typename F, size_t... I, typename... Args>
Bytes run_neon(Request &request, Args... args)
{
    request.check_status(F::validate(request.get_optional_input(I)..., &request.out, args...));
    std::vector<Tensor> in(request.in.size());
    Tensor              out;
    for (size_t i = 0; i < in.size(); ++i) in[i].allocator()->init(request.in[i]);
    out.allocator()->init(request.out);
    F function;
    function.configure((I < in.size() ? &in[I] : nullptr)..., &out, args...);
    for (size_t i = 0; i < in.size(); ++i)
    {
        in[i].allocator()->allocate();
        write_tensor(in[i], request.data[i]);
    }
    out.allocator()->allocate();
    function.run();
    return read_tensor(out);
}

// Calls `kernel(a, b, out)` on the request's tensors, without validation. b is unused for one input.
template <typename Kernel>
Bytes call_with_tensors(Request &request, Kernel kernel)
{
    Tensor in[2], out;
    for (size_t i = 0; i < request.in.size(); ++i)
    {
        in[i].allocator()->init(request.in[i]);
        in[i].allocator()->allocate();
        write_tensor(in[i], request.data[i]);
    }
    out.allocator()->init(request.out);
    out.allocator()->allocate();
    kernel(&in[0], &in[1], &out);
    return read_tensor(out);
}

template <typename T>
SimpleTensor<T> create_simple_tensor(const TensorInfo &info, const Bytes &data = {})
{
    SimpleTensor<T> tensor(info.tensor_shape(), info.data_type(), 1, info.quantization_info());
    std::memcpy(tensor.data(), data.data(), data.size());
    return tensor;
}
template <typename T> SimpleTensor<T> get_input(Request &request, int i) { return create_simple_tensor<T>(request.in.at(i), request.data.at(i)); }
template <typename T> Bytes to_bytes(const SimpleTensor<T> &t) { return Bytes(reinterpret_cast<const char *>(t.data()), t.size()); }

template <typename T>
SimpleTensor<T> transpose_matrix(const SimpleTensor<T> &t)
{
    const size_t    columns = t.shape()[0], rows = t.shape()[1];
    SimpleTensor<T> result(TensorShape(rows, columns), t.data_type(), 1, t.quantization_info());
    for (size_t i = 0; i < rows * columns; ++i) result[i % columns * rows + i / columns] = t[i];
    return result;
}

// ACL's enumerators for the elementwise functions, by operator name.
inline const std::map<std::string, ActivationFunction> activations = {
    {"leaky_relu", ActivationFunction::LEAKY_RELU}, {"gelu", ActivationFunction::GELU}, {"sqrt", ActivationFunction::SQRT}, {"square", ActivationFunction::SQUARE}};
inline const std::map<std::string, ElementWiseUnary> unary_operations = {
    {"absolute", ElementWiseUnary::ABS}, {"exp", ElementWiseUnary::EXP}, {"rsqrt", ElementWiseUnary::RSQRT}, {"negate", ElementWiseUnary::NEG}};
inline const std::map<std::string, ArithmeticOperation> binary_operations = {
    {"maximum", ArithmeticOperation::MAX}, {"minimum", ArithmeticOperation::MIN}, {"squared_difference", ArithmeticOperation::SQUARED_DIFF},
    {"prelu", ArithmeticOperation::PRELU}, {"divide", ArithmeticOperation::DIV}};
