// Runs one operator per request on ACL's Neon kernels or on its test suite's reference. ../acl.py is the client.
// Request: a line of key=value fields, then the inputs' bytes. Reply: "ok N" and N bytes, "invalid WHY" or "skip WHY".
#include "arm_compute/runtime/NEON/NEScheduler.h"
#include "arm_compute/runtime/SingleThreadScheduler.h"
#include "arm_compute/core/CPP/ICPPKernel.h"
#include "driver.h"

#include <algorithm>
#include <iostream>
#include <sstream>

static std::map<std::string, Handler> &get_handlers()
{
    static std::map<std::string, Handler> all;
    return all;
}

Operator::Operator(const std::string &name, Handler neon, Handler reference)
{
    get_handlers()[name + " acl-neon"]      = neon;
    get_handlers()[name + " acl-reference"] = reference;
}

std::vector<double> Request::get_list(const std::string &key)
{
    std::vector<double> values;
    std::stringstream   text(fields[key]);
    for (std::string item; std::getline(text, item, ',');) values.push_back(std::stod(item));
    return values;
}

DataLayout Request::get_layout(const std::string &key)
{
    static const std::map<std::string, DataLayout> layouts = {
        {"NCHW", DataLayout::NCHW}, {"NHWC", DataLayout::NHWC}, {"NDHWC", DataLayout::NDHWC}, {"NCDHW", DataLayout::NCDHW}};
    return layouts.at(fields[key]);
}

TensorInfo Request::parse_tensor_info(const std::string &name)
{
#define TYPE(NAME) {#NAME, DataType::NAME}
    static const std::map<std::string, DataType> types = {
        TYPE(U8), TYPE(S8), TYPE(U16), TYPE(S16), TYPE(U32), TYPE(S32), TYPE(F16), TYPE(F32), TYPE(QASYMM8),
        TYPE(QASYMM8_SIGNED), TYPE(QSYMM8), TYPE(QSYMM8_PER_CHANNEL), TYPE(QSYMM16), TYPE(QASYMM16), TYPE(BFLOAT16)};
    TensorShape shape;
    size_t      axis = 0;
    for (double extent : get_list(name + ".shape")) shape.set(axis++, extent);
    TensorInfo result(shape, 1, types.at(fields[name + ".dtype"]));
    const auto scales = get_list(name + ".scale");
    if (result.data_type() == DataType::QSYMM8_PER_CHANNEL)
        result.set_quantization_info(QuantizationInfo(std::vector<float>(scales.begin(), scales.end())));
    else if (!scales.empty())
        result.set_quantization_info(QuantizationInfo(float(scales[0]), int(get_number(name + ".offset"))));
    result.set_data_layout(get_layout("layout"));
    return result;
}

ActivationLayerInfo Request::get_activation()
{
    using F = ActivationFunction;
    static const std::map<std::string, ActivationLayerInfo> all = {
        {"RELU", {F::RELU}}, {"RELU6", {F::LU_BOUNDED_RELU, 6.f, 0.f}}, {"BOUNDED_RELU", {F::BOUNDED_RELU, 6.f}},
        {"LU_BOUNDED_RELU", {F::LU_BOUNDED_RELU, 6.f, 0.f}}, {"RELU_N1_TO_1", {F::LU_BOUNDED_RELU, 1.f, -1.f}},
        {"LEAKY_RELU", {F::LEAKY_RELU, 0.1f}}, {"LOGISTIC", {F::LOGISTIC}}, {"TANH", {F::TANH, 1.f, 1.f}},
        {"HARD_SWISH", {F::HARD_SWISH}}};
    if (!has_field("activation")) return {};
    const auto &defaults = all.at(fields["activation"]);
    return ActivationLayerInfo(defaults.activation(), has_field("a") ? get_number("a") : defaults.a(), has_field("b") ? get_number("b") : defaults.b());
}

Size2D Request::get_size2d(const std::string &key)
{
    const auto v = get_list(key);
    return Size2D(v.at(1), v.at(0));
}

PadStrideInfo Request::get_pad_stride()
{
    const auto s = get_list("stride"), p = get_list("padding");
    return PadStrideInfo(s.at(1), s.at(0), p.at(2), p.at(3), p.at(0), p.at(1), DimensionRoundingType::FLOOR);
}

// ACL drops leading axes of length 1, so the rank comes from the request.
size_t Request::get_acl_axis(const std::string &key)
{
    const int rank = get_list("in0.shape").size();
    return rank - 1 - (int(get_number(key)) + rank) % rank;
}

void Request::check_status(const Status &status)
{
    if (!status) throw Reply{"invalid " + status.error_description()};
    if (get_flag("validate_only")) throw Reply{"ok 0"};
}

template <typename Visit>
static void for_each_row(Tensor &tensor, Visit visit)
{
    const auto  &shape = tensor.info()->tensor_shape();
    const size_t width = shape[0] * tensor.info()->element_size();
    for (size_t row = 0; row < shape.total_size_upper(1); ++row)
        visit(reinterpret_cast<char *>(tensor.ptr_to_element(index2coords(shape, row * shape[0]))), row * width, width);
}

void write_tensor(Tensor &tensor, const Bytes &data)
{
    if (data.size() == tensor.info()->total_size()) return void(data.copy(reinterpret_cast<char *>(tensor.buffer()), data.size()));
    for_each_row(tensor, [&](char *row, size_t start, size_t width) { data.copy(row, width, start); });
}

Bytes read_tensor(Tensor &tensor)
{
    Bytes data;
    for_each_row(tensor, [&](char *row, size_t, size_t width) { data.append(row, width); });
    return data;
}

std::string get_storage_name(const TensorInfo &info)
{
    switch (info.data_type())
    {
        case DataType::U8: case DataType::QASYMM8: return "u8";
        case DataType::S16: case DataType::QSYMM16: return "s16";
        case DataType::U16: case DataType::QASYMM16: return "u16";
        case DataType::U32: return "u32";
        case DataType::S32: return "s32";
        case DataType::F16: return "f16";
        case DataType::F32: return "f32";
        default: return "s8";
    }
}

static void write_reply(std::string line)
{
    std::replace(line.begin(), line.end(), '\n', ' ');
    std::cout << line << "\n";
}

// Runs on one thread, and records the name of each kernel for a request with `list_kernels`.
struct RecordingScheduler : IScheduler
{
    SingleThreadScheduler scheduler;
    std::string           kernel_names;

    void     set_num_threads(unsigned) override {}
    unsigned num_threads() const override { return 1; }
    void     schedule(ICPPKernel *kernel, const Hints &hints) override
    {
        kernel_names += std::string(kernel->name()) + "\n";
        scheduler.schedule(kernel, hints);
    }
    void schedule_op(ICPPKernel *kernel, const Hints &hints, const Window &window, ITensorPack &tensors) override
    {
        kernel_names += std::string(kernel->name()) + "\n";
        scheduler.schedule_op(kernel, hints, window, tensors);
    }
    void run_workloads(std::vector<Workload> &workloads) override { scheduler.run_tagged_workloads(workloads, nullptr); }
};

int main()
{
    const auto scheduler = std::make_shared<RecordingScheduler>();
    Scheduler::set(scheduler);
    for (std::string line; std::getline(std::cin, line);)
    {
        Request           request;
        std::stringstream text(line);
        for (std::string word; text >> word;) request.fields[word.substr(0, word.find('='))] = word.substr(word.find('=') + 1);
        for (int i = 0; i < request.get_number("inputs"); ++i)
        {
            request.in.push_back(request.parse_tensor_info("in" + std::to_string(i)));
            std::cin.read(request.data.emplace_back(request.in[i].total_size(), '\0').data(), request.in[i].total_size());
        }
        request.out = request.parse_tensor_info("out");
        try
        {
            const Handler handler = get_handlers()[request.fields["op"] + " " + request.fields["runtime"]];
            if (!handler) throw Reply{"skip unknown operator"};
            scheduler->kernel_names.clear();
            Bytes result = handler(request);
            if (request.get_flag("list_kernels")) result = scheduler->kernel_names;
            std::cout << "ok " << result.size() << "\n" << result;
        }
        catch (const Reply &reply) { write_reply(reply.line); }
        catch (const std::exception &error) { write_reply(std::string("skip ") + error.what()); }
        std::cout.flush();
    }
}
