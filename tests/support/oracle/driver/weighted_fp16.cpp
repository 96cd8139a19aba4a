// Neon's F16 conv3d kernel, which Debian's library leaves out. It validates nothing and applies no activation.
#include "arm_compute/core/Helpers.h"
#include "driver.h"
#include "src/core/helpers/WindowHelpers.h"
#include "src/cpu/kernels/conv3d/generic/neon/fp16.cpp"

namespace
{
Bytes run_conv3d(Request &request)
{
    std::vector<Tensor> in(request.in.size());
    for (size_t i = 0; i < in.size(); ++i)
    {
        in[i].allocator()->init(request.in[i]);
        in[i].allocator()->allocate();
        write_tensor(in[i], request.data[i]);
    }
    Tensor out;
    out.allocator()->init(request.out);
    out.allocator()->allocate();
    const auto s = request.get_list("stride"), p = request.get_list("padding");
    Conv3dInfo info;
    info.stride  = Size3D(s[2], s[1], s[0]);
    info.padding = Padding3D(p[4], p[5], p[2], p[3], p[0], p[1]);
    cpu::kernels::directconv3d_fp16_neon_ndhwc(&in[0], &in[1], in.size() > 2 ? &in[2] : nullptr, &out, info, calculate_max_window(request.out, Steps()));
    return read_tensor(out);
}

const Operator registered{"conv3d_f16", run_conv3d, nullptr};
} // namespace
