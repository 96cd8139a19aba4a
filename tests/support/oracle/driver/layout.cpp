// Operators that move elements: reshape, pad and concatenate.
#include "arm_compute/runtime/NEON/functions/NEConcatenateLayer.h"
#include "arm_compute/runtime/NEON/functions/NEPadLayer.h"
#include "arm_compute/runtime/NEON/functions/NEReshapeLayer.h"
#include "driver.h"
#include "tests/validation/reference/ConcatenateLayer.h"
#include "tests/validation/reference/PadLayer.h"
#include "tests/validation/reference/Permute.h"
#include "tests/validation/reference/ReshapeLayer.h"

// Innermost first, up to the outermost axis that is padded.
static PaddingList get_padding_list(Request &request)
{
    const auto  flat = request.get_list("padding");
    PaddingList list;
    for (size_t i = flat.size(); i > 0; i -= 2) list.emplace_back(flat[i - 2], flat[i - 1]);
    while (list.size() > 1 && list.back() == PaddingInfo(0, 0)) list.pop_back();
    return list;
}

static PixelValue get_padding_value(Request &request)
{
    if (request.has_field("value")) return PixelValue(request.get_number("value"), request.in[0].data_type(), QuantizationInfo(1.f, 0));
    return PixelValue(0., request.in[0].data_type(), request.in[0].quantization_info());
}

static Bytes run_neon_concatenate(Request &request)
{
    std::vector<const ITensorInfo *> infos;
    for (const auto &info : request.in) infos.push_back(&info);
    request.check_status(NEConcatenateLayer::validate(infos, &request.out, request.get_acl_axis("axis")));
    std::vector<Tensor>          in(request.in.size());
    std::vector<const ITensor *> pointers;
    Tensor                       out;
    for (size_t i = 0; i < in.size(); ++i)
    {
        in[i].allocator()->init(request.in[i]);
        in[i].allocator()->allocate();
        write_tensor(in[i], request.data[i]);
        pointers.push_back(&in[i]);
    }
    out.allocator()->init(request.out);
    NEConcatenateLayer function;
    function.configure(pointers, &out, request.get_acl_axis("axis"));
    out.allocator()->allocate();
    write_tensor(out, Bytes(request.out.total_size(), '\x55')); // shows any element that ACL leaves unwritten
    function.run();
    return read_tensor(out);
}

template <typename T>
static Bytes run_reference(Request &request)
{
    if (request.fields["op"] == "reshape") return to_bytes(ref::reshape_layer(get_input<T>(request, 0), request.out.tensor_shape()));
    if (request.fields["op"] == "pad") return to_bytes(ref::pad_layer(get_input<T>(request, 0), get_padding_list(request), get_padding_value(request), PaddingMode::CONSTANT));
    using Element = std::conditional_t<std::is_same_v<T, s32>, float, T>; // the float template copies S32's bits
    std::vector<SimpleTensor<Element>> in;
    for (size_t i = 0; i < request.in.size(); ++i) in.push_back(get_input<Element>(request, i));
    auto out = create_simple_tensor<Element>(request.out);
    return to_bytes(ref::concatenate_layer(in, out, request.get_acl_axis("axis")));
}

static Bytes dispatch_reference(Request &request)
{
    const auto type = get_storage_name(request.in[0]);
    if (type == "u8") return run_reference<u8>(request);
    if (type == "s8") return run_reference<s8>(request);
    if (type == "s32") return run_reference<s32>(request);
    if (type == "f32") return run_reference<float>(request);
    throw no_reference;
}

static Operator reshape("reshape", [](Request &request) { return run_neon<NEReshapeLayer, 0>(request); }, dispatch_reference);
static Operator pad("pad", [](Request &request) { return run_neon<NEPadLayer, 0>(request, get_padding_list(request), get_padding_value(request)); }, dispatch_reference);
static Operator concatenate("concatenate", run_neon_concatenate, dispatch_reference);
