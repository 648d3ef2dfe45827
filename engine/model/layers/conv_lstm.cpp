// ConvLSTM1D, ConvLSTM2D and ConvLSTM3D (Shi et al., 2015), unrolled over time. Every step's input and state is viewed
// as volumes, with size 1 on the axes that the layer lacks.

#include "engine/model/layers/layer_helpers.h"
#include "engine/model/layers/volumes.h"

namespace mantissa {
namespace {

using enum FieldKind;

/// Appends each step of x [batch, steps, ...]. The gradient of a slice is as large as what it was cut from, so x is cut
/// in halves: that takes memory in proportion to the steps, and not to their square.
void splitIntoSteps(const Expr& x, std::vector<Expr>& steps) {
    const int64_t length = x.shape()[1], half = length / 2;
    if (length == 1) return steps.push_back(x);
    splitIntoSteps(slice(x, 1, 0, half), steps);
    splitIntoSteps(slice(x, 1, half, length - half), steps);
}

class ConvLstmLowering {
public:
    ConvLstmLowering(LayerCall& call, size_t rank)
        : call_(call),
          program_(call.program),
          settings_(call.settings),
          rank_(rank),
          filters_(settings_.integer("filters")),
          kernelSize_(sizesPerAxis(settings_, "kernel_size", rank)),
          input_{"kernel", "kernel", convolutionWindow(settings_, rank)},
          recurrent_{"recurrent_kernel", "recurrent", VolumeWindow::of(kernelSize_, {}, {})} {}

    Tensors run() && {
        const std::vector<Expr> inputs = inputSteps(), masks = maskSteps();
        const Shape frame = inputs.front().shape();
        state_ = input_.window.fit(frame, settings_.choice("padding") == "same");
        state_.back() = filters_;
        recurrent_.window.fit(state_, true);
        prepare(input_, frame, "dropout");
        prepare(recurrent_, state_, "recurrent_dropout");

        const Tensors last{call_.result(state_), call_.result(state_)};
        const Tensors first = initialStates(last);
        Expr h = call_.expr(first[0]), c = call_.expr(first[1]);
        Tensors outputs;
        for (size_t i = 0; i < inputs.size(); ++i) {
            const size_t step = settings_.flag("go_backwards") ? inputs.size() - 1 - i : i;
            const auto [nextH, nextC] = cell(inputs[step], h, c);
            if (masks.empty()) {
                std::tie(h, c) = std::pair(nextH, nextC);
                outputs.push_back(h.id());
                continue;
            }
            const bool repeats = i > 0 && !settings_.flag("zero_output_for_mask");
            outputs.push_back(where(masks[step], nextH, repeats ? Operand(call_.expr(outputs.back())) : 0.0).id());
            h = where(masks[step], nextH, h);
            c = where(masks[step], nextC, c);
        }
        program_.emit(Map{{}, h.id(), last[0]});
        program_.emit(Map{{}, c.id(), last[1]});
        return results(outputs, last);
    }

private:
    static constexpr int64_t kGates = 4;  // Input, forget, candidate and output, in that order.
    static constexpr int64_t kMaxSteps = 256;
    static constexpr const char* kCellPath = "/cell";

    /// The convolution of the input, or that of the state.
    struct Projection {
        const char* name;
        const char* settingPrefix;
        VolumeWindow window;
        Shape kernelShape{};
        /// One for each gate, already scaled, or none. Every step shares them.
        Tensors dropoutMasks{};
    };

    /// Returns the shape that the layer's users see, for a shape of volumes.
    Shape withLayersAxes(Shape volumes) const {
        volumes.erase(volumes.begin() + 1, volumes.end() - static_cast<int64_t>(rank_) - 1);
        return volumes;
    }

    std::vector<Expr> inputSteps() {
        const Expr x = call_.expr(call_.input());
        Shape frame = x.shape();
        if (frame.size() != rank_ + 3) {
            const std::array axes{"width", "height, width", "depth, height, width"};
            refuse("expected [batch, steps, {}, channels] but got {}. Reshape the input.", axes.at(rank_ - 1),
                   describeBatched(call_.rawInputs().front().shape));
        }
        if (frame[1] > kMaxSteps)
            refuse("its input has {} steps, but it is unrolled, and the limit is {}.", frame[1], kMaxSteps);
        frame.erase(frame.begin() + 1);
        frame.insert(frame.begin() + 1, 3 - rank_, 1);
        return stepsOf(x, frame);
    }

    /// Returns nothing if no step is masked.
    std::vector<Expr> maskSteps() {
        mask_ = call_.mask();
        if (mask_ != kNoTensor && program_.shape(mask_).size() != 2)
            refuse("its mask is {}, but must have one flag for each step.", describeBatched(program_.shape(mask_)));
        const bool usesMask = settings_.flag(kMaskWithStates) || call_.rawInputs(kStatePort).empty() ||
                              !call_.rawInputs(kMaskPort).empty();
        if (mask_ == kNoTensor || !usesMask) return {};
        return stepsOf(call_.expr(mask_), {program_.shape(mask_)[0], 1, 1, 1, 1});
    }

    static std::vector<Expr> stepsOf(const Expr& sequence, const Shape& shape) {
        std::vector<Expr> steps;
        splitIntoSteps(sequence, steps);
        for (Expr& step : steps) step = step.view(shape);
        return steps;
    }

    void prepare(Projection& projection, const Shape& operand, const char* rate) {
        projection.kernelShape = kernelSize_;
        projection.kernelShape.insert(projection.kernelShape.end(), {operand.back(), kGates * filters_});
        if (call_.dropoutRate(rate) == 0) return;
        const TensorId ones = program_.filled(call_.resultType(operand), true);
        for (int64_t gate = 0; gate < kGates; ++gate)
            projection.dropoutMasks.push_back(call_.dropout(ones, rate, fmt::format("{} {}", rate, gate)));
    }

    /// Returns h and c. A stateful layer starts from what the batch before left in `last`.
    Tensors initialStates(const Tensors& last) {
        Tensors states = call_.inputs(kStatePort);
        if (states.empty() && settings_.flag("stateful"))
            return {call_.cast(call_.declareCarriedState("h", last[0])),
                    call_.cast(call_.declareCarriedState("c", last[1]))};
        if (states.empty()) return Tensors(2, program_.filled(call_.resultType(state_), false));
        if (states.size() == 1) refuse("it has one initial state but needs two, h and then c.");
        for (TensorId& state : states) {
            if (program_.shape(state) != withLayersAxes(state_))
                refuse("an initial state is {}, but each must be {}.", describeBatched(program_.shape(state)),
                       describeBatched(withLayersAxes(state_)));
            state = program_.view(state, state_);
        }
        return states;
    }

    // Each step reads the variables anew, as in Keras, so that the steps' gradients are summed in the variables'
    // format.
    Expr readKernel(const Projection& projection) {
        const TensorId kernel = call_.variable({.name = projection.name,
                                                .shape = projection.kernelShape,
                                                .settingPrefix = projection.settingPrefix,
                                                .sublayerPath = kCellPath});
        Shape shape = projection.kernelShape;
        shape.insert(shape.begin(), 3 - rank_, 1);
        return call_.expr(kernel).view(shape);
    }

    TensorId readBias() {
        if (!settings_.flag("use_bias")) return kNoTensor;
        return call_.variable({.name = "bias",
                               .shape = {kGates * filters_},
                               .sublayerPath = kCellPath,
                               .onesRange = {filters_, settings_.flag("unit_forget_bias") ? 2 * filters_ : filters_}});
    }

    /// Returns the sums of all the gates, side by side on the last axis.
    Expr project(const Projection& projection, const Expr& x, const Expr& kernel, TensorId bias) {
        TensorType all = call_.intermediateType(state_);
        all.shape.back() *= kGates;
        if (projection.dropoutMasks.empty())
            return call_.expr(convolveVolumes(program_, {x.id(), kernel.id(), bias}, projection.window, all));
        Concat gates{state_.size() - 1, {}, program_.add(all)};
        for (int64_t start = 0; const TensorId mask : projection.dropoutMasks) {
            const VolumeConv conv{(x * call_.expr(mask)).id(), slice(kernel, 4, start, filters_).id(),
                                  bias == kNoTensor ? kNoTensor : program_.slice(bias, 0, start, filters_)};
            gates.parts.push_back(convolveVolumes(program_, conv, projection.window, call_.intermediateType(state_)));
            start += filters_;
        }
        program_.emit(gates);
        return call_.expr(gates.y);
    }

    /// Returns the next h and c.
    std::pair<Expr, Expr> cell(const Expr& x, const Expr& h, const Expr& c) {
        const Expr kernel = readKernel(input_), recurrentKernel = readKernel(recurrent_);
        const Expr fromInput = project(input_, x, kernel, readBias());
        const Expr sums = fromInput + project(recurrent_, h, recurrentKernel, kNoTensor);
        const ElementFunction activation = elementFunction(settings_, "activation"),
                              opening = elementFunction(settings_, "recurrent_activation");
        const auto gate = [&](int64_t index, const ElementFunction& function) {
            return apply(function, slice(sums, 4, index * filters_, filters_));
        };
        const Expr input = gate(0, opening), forget = gate(1, opening), candidate = gate(2, activation),
                   output = gate(3, opening);
        const Expr remembered = forget * c;
        const Expr nextC = stored(remembered + input * candidate);
        return {stored(output * apply(activation, nextC.computedIn(call_.intermediateType({})))), nextC};
    }

    Expr stored(const Expr& value) { return value.castLike(call_.resultType({})); }

    Tensors results(Tensors steps, const Tensors& last) {
        const Shape shape = withLayersAxes(state_);
        Tensors all{program_.view(steps.back(), shape)};
        if (settings_.flag("return_sequences")) {
            const auto overSteps = [&](int64_t count) {
                return withBatch(shape[0], withBatch(count, withoutBatch(shape)));
            };
            for (TensorId& step : steps) step = program_.view(step, overSteps(1));
            all = {call_.result(overSteps(std::ssize(steps)))};
            program_.emit(Concat{1, std::move(steps), all.front()});
            call_.setMask(mask_);
        }
        if (settings_.flag("return_state"))
            all.insert(all.end(), {program_.view(last[0], shape), program_.view(last[1], shape)});
        return all;
    }

    LayerCall& call_;
    Program& program_;
    const Settings& settings_;
    size_t rank_;
    int64_t filters_;
    Shape kernelSize_;
    Projection input_, recurrent_;
    Shape state_;  // As volumes.
    TensorId mask_ = kNoTensor;
};

template <size_t Rank>
Tensors lowerConvLstm(LayerCall& call) {
    return ConvLstmLowering(call, Rank).run();
}

Fields convLstmFields() {
    Fields fields = recurrentFields(lstmCellFields());
    const Fields own{
        {"unroll", Flag, false, "It changes nothing here. Keras on JAX needs it for a mask, so an export keeps it."},
        {"time_major", Unsupported, false}};
    std::erase_if(fields, [&](const Field& field) {
        return field.key == "units" || std::ranges::count(own, field.key, &Field::key) > 0;
    });
    const Field filters = required({"filters", Integer, 2, "The number of channels in the state.", 1});
    return Fields{filters} + windowFieldsPerAxis() + fields + own;
}

}  // namespace

std::vector<LayerSpec> convLstmLayers() {
    const auto row = [](const char* className, const char* summary, Tensors (*lower)(LayerCall&),
                        const Shape& example) {
        return LayerSpec{.className = className,
                         .summary = summary,
                         .fields = convLstmFields(),
                         .lower = lower,
                         .exampleInputs = {example},
                         .ports = {{}, {kStatePort, 0, 2}, {kMaskPort, 0, 1}},
                         .traits = {LayerTrait::Recurrent}};
    };
    return {row("ConvLSTM1D", "An LSTM over a sequence of rows, with convolutions for its products.", lowerConvLstm<1>,
                {3, 5, 2}),
            row("ConvLSTM2D", "An LSTM over a sequence of images, with convolutions for its products.",
                lowerConvLstm<2>, {3, 4, 4, 2}),
            row("ConvLSTM3D", "An LSTM over a sequence of volumes, with convolutions for its products.",
                lowerConvLstm<3>, {2, 4, 3, 3, 1})};
}

}  // namespace mantissa
