// transpose, strided_slice, tile, gather, and the rearrangements of spatial blocks.
#include "arm_compute/core/utils/misc/ShapeCalculator.h"
#include "arm_compute/runtime/NEON/functions/NEBatchToSpaceLayer.h"
#include "arm_compute/runtime/NEON/functions/NEDepthToSpaceLayer.h"
#include "arm_compute/runtime/NEON/functions/NEGather.h"
#include "arm_compute/runtime/NEON/functions/NEPermute.h"
#include "arm_compute/runtime/NEON/functions/NESpaceToBatchLayer.h"
#include "arm_compute/runtime/NEON/functions/NESpaceToDepthLayer.h"
#include "arm_compute/runtime/NEON/functions/NEStridedSlice.h"
#include "arm_compute/runtime/NEON/functions/NETile.h"
#include "driver.h"
#include "tests/validation/reference/BatchToSpaceLayer.h"
#include "tests/validation/reference/DepthToSpaceLayer.h"
#include "tests/validation/reference/Gather.h"
#include "tests/validation/reference/Permute.h"
#include "tests/validation/reference/SliceOperations.h"
#include "tests/validation/reference/SpaceToBatch.h"
#include "tests/validation/reference/SpaceToDepth.h"
#include "tests/validation/reference/Tile.h"

namespace
{
// The client sends these lists in ACL's order.
template <typename Vector>
Vector get_dimensions(Request &request, const std::string &key)
{
    Vector result;
    size_t axis = 0;
    for (double value : request.get_list(key)) result.set(axis++, value);
    return result;
}

Multiples get_multiples(Request &request)
{
    const auto values = request.get_list("multiples");
    return Multiples(values.begin(), values.end());
}

CropInfo get_crops(Request &request)
{
    const auto crops = request.get_list("crops");
    return CropInfo(crops[2], crops[3], crops[0], crops[1]);
}

Bytes run_slice(Request &request)
{
    return run_neon<NEStridedSlice, 0>(request, get_dimensions<Coordinates>(request, "starts"), get_dimensions<Coordinates>(request, "ends"), get_dimensions<BiStrides>(request, "strides"), 0, int(request.get_number("end_mask")), 0);
}

// ACL drops the leading ones of the indices, and so some inner ones of the output.
Bytes run_gather(Request &request)
{
    if (request.get_number("batch_dims")) throw Reply{"invalid NEGather has no batch_dims"};
    const size_t axis = request.get_acl_axis("axis");
    if (axis < request.in[0].num_dimensions() && request.in[0].num_dimensions() + request.in[1].num_dimensions() < 8)
        request.out.set_tensor_shape(misc::shape_calculator::compute_gather_shape(request.in[0].tensor_shape(), request.in[1].tensor_shape(), axis));
    return run_neon<NEGather, 0, 1>(request, int(axis));
}

// These two functions take the output after their other parameters.
struct SpaceToBatch : NESpaceToBatchLayer
{
    static Status validate(const ITensorInfo *x, const ITensorInfo *out, Size2D block, Size2D before, Size2D after) { return NESpaceToBatchLayer::validate(x, block.x(), block.y(), before, after, out); }
    void configure(ITensor *x, ITensor *out, Size2D block, Size2D before, Size2D after) { NESpaceToBatchLayer::configure(x, block.x(), block.y(), before, after, out); }
};

struct BatchToSpace : NEBatchToSpaceLayer
{
    static Status validate(const ITensorInfo *x, const ITensorInfo *out, Size2D block, CropInfo crops) { return NEBatchToSpaceLayer::validate(x, block.x(), block.y(), out, crops); }
    void configure(ITensor *x, ITensor *out, Size2D block, CropInfo crops) { NEBatchToSpaceLayer::configure(x, block.x(), block.y(), out, crops); }
};

Bytes run_space_to_batch(Request &request)
{
    const auto p = request.get_list("padding");
    return run_neon<SpaceToBatch, 0>(request, request.get_size2d("block_shape"), Size2D(p[2], p[0]), Size2D(p[3], p[1]));
}

SimpleTensor<s32> create_int_tensor(const std::vector<double> &values)
{
    SimpleTensor<s32> tensor(TensorShape(values.size()), DataType::S32);
    std::copy(values.begin(), values.end(), tensor.data());
    return tensor;
}

// Most of these references are instantiated only for floats, which the client sends for every type.
Bytes run_reference(Request &request)
{
    const auto &op    = request.fields["op"];
    const auto &shape = request.out.tensor_shape();
    const auto  x     = get_input<float>(request, 0);
    if (op == "transpose") return to_bytes(ref::permute(x, get_dimensions<PermutationVector>(request, "permutation")));
    if (op == "tile") return to_bytes(ref::tile(x, get_multiples(request)));
    if (op == "gather") return to_bytes(ref::gather(x, get_input<uint32_t>(request, 1), request.get_acl_axis("axis")));
    if (op == "space_to_depth") return to_bytes(ref::space_to_depth(x, shape, request.get_number("block_size")));
    if (op == "depth_to_space") return to_bytes(ref::depth_to_space(x, shape, request.get_number("block_size")));
    if (op == "strided_slice")
        return to_bytes(ref::strided_slice(x, get_dimensions<Coordinates>(request, "starts"), get_dimensions<Coordinates>(request, "ends"), get_dimensions<BiStrides>(request, "strides"), 0, request.get_number("end_mask"), 0));
    const auto block = request.get_list("block_shape"), p = request.get_list("padding");
    if (op == "batch_to_space") return to_bytes(ref::batch_to_space(x, {int(block[1]), int(block[0])}, get_crops(request), shape));
    return to_bytes(ref::space_to_batch(x, create_int_tensor({block[1], block[0]}), create_int_tensor({p[2], p[3], p[0], p[1]}), shape));
}

const Operator operators[] = {
    {"transpose", [](Request &request) { return run_neon<NEPermute, 0>(request, get_dimensions<PermutationVector>(request, "permutation")); }, run_reference},
    {"strided_slice", run_slice, run_reference},
    {"tile", [](Request &request) { return run_neon<NETile, 0>(request, get_multiples(request)); }, run_reference},
    {"gather", run_gather, run_reference},
    {"space_to_depth", [](Request &request) { return run_neon<NESpaceToDepthLayer, 0>(request, int(request.get_number("block_size"))); }, run_reference},
    {"depth_to_space", [](Request &request) { return run_neon<NEDepthToSpaceLayer, 0>(request, int(request.get_number("block_size"))); }, run_reference},
    {"space_to_batch", run_space_to_batch, run_reference},
    {"batch_to_space", [](Request &request) { return run_neon<BatchToSpace, 0>(request, request.get_size2d("block_shape"), get_crops(request)); }, run_reference},
};
} // namespace
