// EinsumDense, lowered to transposes around one matmul.

#include <cctype>

#include "engine/model/layers/layer_helpers.h"
#include "engine/ops/einsum.h"

namespace mantissa {
namespace {

using enum FieldKind;

constexpr std::string_view kEllipsis = "...";

/// The three parts of an einsum equation, with a letter for each axis. Digits stand for the axes of an ellipsis.
struct Equation {
    std::string input, kernel, output;
};

[[noreturn]] void refuseEquation(const Settings& settings, const std::string& why) {
    refuse("equation is {}, but {}.", settings.value("equation").describe(), why);
}

Equation parseEquation(const Settings& settings, const Shape& input) {
    const std::string& text = settings.choice("equation");
    const size_t comma = text.find(','), arrow = text.find("->");
    if (arrow == std::string::npos || comma > arrow) refuseEquation(settings, "must have the form 'ab,bc->ac'");
    Equation equation{text.substr(0, comma), text.substr(comma + 1, arrow - comma - 1), text.substr(arrow + 2)};
    const int64_t elided = std::ssize(input) + std::ssize(kEllipsis) - std::ssize(equation.input);
    for (std::string* part : {&equation.input, &equation.kernel, &equation.output}) {
        const size_t dots = part == &equation.kernel ? std::string::npos : part->find(kEllipsis);
        if (dots != std::string::npos) part->erase(dots, kEllipsis.size());
        const auto isUniqueLetter = [&](char letter) {
            return std::isalpha(static_cast<unsigned char>(letter)) != 0 && std::ranges::count(*part, letter) == 1;
        };
        if (!std::ranges::all_of(*part, isUniqueLetter))
            refuseEquation(settings, "each axis needs a letter of its own");
        if (dots != std::string::npos && elided > 0)
            part->insert(dots, "0123456789", std::min<size_t>(elided, kMaxRank));
    }
    if (equation.input.size() != input.size()) refuseEquation(settings, "its input is " + describeBatched(input));
    for (const char letter : equation.input + equation.kernel + equation.output) {
        if (std::ranges::count(equation.input + equation.kernel + equation.output, letter) != 2)
            refuseEquation(
                settings,
                fmt::format("each axis must appear in just two of its three parts, which '{}' does not", letter));
    }
    if (!equation.output.starts_with(equation.input[0])) refuseEquation(settings, "the batch must stay the first axis");
    return equation;
}

/// Returns the size of each axis, by letter. The setting "output_shape" omits the batch axis, or else the axes of the
/// ellipsis. Only the kernel's axes take their size from the setting.
std::map<char, int64_t> axisSizes(const Settings& settings, const Equation& equation, const Shape& input) {
    std::map<char, int64_t> sizes;
    for (size_t axis = 0; axis < input.size(); ++axis) sizes[equation.input[axis]] = input[axis];
    std::string listed = equation.output;
    if (settings.choice("equation").find(kEllipsis) == std::string::npos) listed.erase(0, 1);
    std::erase_if(listed, [](char letter) { return letter <= '9'; });
    const Shape given = settings.sizes("output_shape");
    // With the ellipsis last, Keras leaves the batch out too.
    if (listed.size() == given.size() + 1 && listed[0] == equation.input[0]) listed.erase(0, 1);
    for (size_t axis = 0; axis < listed.size(); ++axis) {
        if (given.size() != listed.size() || sizes.try_emplace(listed[axis], given[axis]).first->second < 1)
            refuse("output_shape is {}, but must give the axes '{}'.", settings.value("output_shape").describe(),
                   listed);
    }
    return sizes;
}

/// Returns the bias's shape: the output's axes from the first one in "bias_axes" on, with 1 for each axis that the
/// setting does not name.
Shape biasShapeOf(const Settings& settings, const std::string& output, const std::map<char, int64_t>& sizes) {
    const std::string& axes = settings.choice("bias_axes");
    if (axes.empty() || commonLetters(axes, output.substr(1)) != axes)
        refuse("bias_axes is '{}', but must name axes of the output other than the batch.", axes);
    Shape shape;
    for (const char letter : output.substr(output.find_first_of(axes)))
        shape.push_back(axes.find(letter) == std::string::npos ? 1 : sizes.at(letter));
    return shape;
}

Tensors lowerEinsumDense(LayerCall& call) {
    Program& program = call.program;
    const TensorId x = call.input();
    const Equation equation = parseEquation(call.settings, program.shape(x));
    const std::map<char, int64_t> sizes = axisSizes(call.settings, equation, program.shape(x));
    const auto shapeOf = [&](const std::string& letters) {
        Shape shape;
        for (const char letter : letters) shape.push_back(sizes.at(letter));
        requireWithinLimits(shape);
        return shape;
    };
    const std::string kept = commonLetters(equation.input, equation.output),
                      summed = commonLetters(equation.input, equation.kernel),
                      produced = commonLetters(equation.kernel, equation.output);
    const int64_t features = elementCount(shapeOf(summed)), units = elementCount(shapeOf(produced));
    const TensorId kernel =
        kernelWithLora(call, {.name = "kernel", .shape = shapeOf(equation.kernel), .fanShape = {features, units}},
                       call.settings.has("bias_axes") ? biasShapeOf(call.settings, equation.output, sizes) : Shape{});
    const Expr rows =
        inAxisOrder({call.expr(x), equation.input}, kept + summed).view({elementCount(shapeOf(kept)), features});
    TensorId y = linearProjection(call, rows.id(),
                                  inAxisOrder({call.expr(kernel), equation.kernel}, summed + produced).id(), kNoTensor);
    y = inAxisOrder({call.expr(y).view(shapeOf(kept + produced)), kept + produced}, equation.output).id();
    if (call.settings.has("bias_axes")) {
        Shape shape = biasShapeOf(call.settings, equation.output, sizes);
        const TensorId bias = biasOfProduct(call, call.variable({"bias", shape}));
        shape.insert(shape.begin(), equation.output.size() - shape.size(), 1);
        y = program.sum({y, program.view(bias, shape)}, program.type(y));
    }
    return {activate(call, y)};
}

}  // namespace

std::vector<LayerSpec> einsumLayers() {
    return {
        {.className = "EinsumDense",
         .summary = "A Dense layer over any axes, written as a sum over indices.",
         .fields =
             Fields{required({"equation", Text, "...b,bc->...c", "The axes of the input, the kernel and the output."}),
                    required(
                        {"output_shape", Sizes, Value::List{16}, "Without the batch, or the axes of an ellipsis.", 1}),
                    activationField(),
                    {"bias_axes", Text, nullptr, "The letters of the output's axes that get a learnt offset."}} +
             variableFields("kernel", "glorot_uniform") + variableFields("bias", "zeros") + loraFields() +
             Fields{amaxHistoryField()},
         .lower = lowerEinsumDense,
         .exampleInputs = {{3, 5}},
         .traits = {LayerTrait::Ties}},
    };
}

}  // namespace mantissa
