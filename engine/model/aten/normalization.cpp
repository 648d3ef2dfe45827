// ATen's normalisations. Each computes in at least float32, and gives its input's dtype.

#include "engine/model/aten/aten_call.h"
#include "engine/ops/operations.h"
#include "engine/support/error.h"

namespace mantissa {
namespace {

AtenTensor inputToNormalize(const AtenCall& call, size_t leastRank) {
    const AtenTensor x = call.tensor("input");
    if (!x.isReal() || x.rank() < leastRank)
        refuse("its input is {}, but must be floats with at least {} axes.", describe(x.shape()), leastRank);
    return x;
}

AtenOperation overLastAxes(bool subtractsMean) {
    return single([=](AtenCall& call) {
        const Shape normalized = call.integers("normalized_shape");
        const AtenTensor x = inputToNormalize(call, normalized.size());
        const Shape shape = x.shape();
        if (!std::equal(normalized.rbegin(), normalized.rend(), shape.rbegin()))
            refuse("its input is {}, but must end in {}.", describe(shape), describe(normalized));
        const size_t first = x.rank() - normalized.size();
        AxisList layout = x.layout();
        std::ranges::stable_sort(layout, {}, [&](size_t axis) { return axis < first ? 0 : axis + 1; });
        const Expr moved = x.storedAs(layout);
        const int64_t width = elementCount(normalized);
        const Expr y(call.program, call.program.addLike(moved.id()));
        const double epsilon =
            call.real("eps", subtractsMean ? 1e-5 : 2 * accumulatorFor(moved.format()).unitRoundoff());
        call.program.emit(LayerNorm{epsilon, subtractsMean, moved.view({x.count() / width, width}).id(),
                                    call.optionalVector("weight", width), call.optionalVector("bias", width),
                                    y.view({x.count() / width, width}).id()});
        return AtenTensor::inLayout(y, layout);
    });
}

/// Normalises the channels of each sample in groups, and then scales and shifts each channel.
AtenTensor normalizedInGroups(const AtenCall& call, const AtenTensor& x, int64_t groups) {
    const int64_t samples = x.size(0), channels = x.size(1);
    if (groups < 1 || channels % groups != 0)
        refuse("{} cannot form {}.", counted(channels, "channel"), counted(groups, "group"));
    const Expr rows = x.dense().view({samples * groups, x.count() / samples / groups});
    Expr y(call.program, call.program.add({rows.shape(), accumulatorFor(rows.format())}));
    call.program.emit(LayerNorm{call.real("eps", 1e-5), true, rows.id(), kNoTensor, kNoTensor, y.id()});
    y = y.view({samples, channels, x.count() / samples / channels});
    const auto perChannel = [&](const char* name) {
        return Expr(call.program, call.optionalVector(name, channels)).view({channels, 1});
    };
    if (call.has("weight")) y = y * perChannel("weight");
    if (call.has("bias")) y = y + perChannel("bias");
    return y.castLike(x.type()).view(x.shape());
}

AtenTensor instanceNormalized(AtenCall& call) {
    const AtenTensor x = inputToNormalize(call, 3);
    if (call.has("running_mean") || !call.flag("use_input_stats")) refuse("track_running_stats is not supported.");
    std::ignore = call.real("momentum");
    return normalizedInGroups(call, x, x.size(1));
}

void updateRunningStatistic(const AtenCall& call, const char* name, TensorId batchValue, double factor) {
    Variable& running = call.variable(name);
    const TensorId before = running.pending == kNoTensor ? running.tensor : running.pending;
    if (!running.type.isReal() || running.type.shape != call.program.shape(batchValue))
        refuse("its {} does not fit its channels.", name);
    const double momentum = call.real("momentum");
    running.pending = call.program.sum({before, batchValue}, {running.type.shape, accumulatorFor(running.type.format)},
                                       {1 - momentum, momentum * factor});
}

AtenTensor batchNormalized(AtenCall& call) {
    Program& program = call.program;
    const AtenTensor x = inputToNormalize(call, 2);
    const AxisList layout = channelsLast(x.rank());
    const Expr moved = x.storedAs(layout);
    const int64_t channels = x.size(1);
    const bool tracks = call.has("running_mean") && call.has("running_var");
    std::ignore = call.real("momentum");
    BatchNorm op{call.real("eps"),
                 (call.flag("training") && call.scope.training) || !tracks,
                 moved.id(),
                 call.optionalVector("running_mean", channels),
                 call.optionalVector("running_var", channels),
                 call.optionalVector("weight", channels),
                 call.optionalVector("bias", channels),
                 program.addLike(moved.id())};
    if (op.usesBatchStatistics) {
        op.mean = program.add({{channels}, accumulatorFor(moved.format())});
        op.variance = program.addLike(op.mean);
        program.emit(Moments{op.x, op.mean, op.variance});
    }
    if (op.usesBatchStatistics && tracks) {
        const double count = static_cast<double>(x.count()) / static_cast<double>(channels);
        updateRunningStatistic(call, "running_mean", op.mean, 1);
        updateRunningStatistic(call, "running_var", op.variance, count / std::max(count - 1, 1.0));  // It is unbiased.
    }
    program.emit(op);
    return AtenTensor::inLayout({program, op.y}, layout);
}

}  // namespace

AtenOperations atenNormalization() {
    return {
        {"layer_norm", overLastAxes(true)},
        {"rms_norm", overLastAxes(false)},
        {"group_norm", single([](const AtenCall& call) {
             return normalizedInGroups(call, inputToNormalize(call, 2), call.integer("num_groups"));
         })},
        {"instance_norm", single(instanceNormalized)},
        {"batch_norm", single(batchNormalized)},
    };
}

}  // namespace mantissa
