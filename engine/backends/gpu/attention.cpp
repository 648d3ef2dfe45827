#include "engine/backends/gpu/launcher.h"

namespace mantissa::gpu {

Launcher::View Launcher::byHead(TensorId tensor) {
    const Shape& given = shape(tensor);
    View heads = scratchView({given[0], given[2], given[1], given[3]}, wideStorage());
    gather({view(tensor), {0, 2, 1, 3}}, heads.shape, heads);
    heads.shape = {given[0] * given[2], given[1], given[3]};
    return heads;
}

void Launcher::fromHeads(View heads, TensorId tensor) {
    const Shape& wanted = shape(tensor);
    heads.shape = {wanted[0], wanted[2], wanted[1], wanted[3]};
    gather({heads, {0, 2, 1, 3}}, wanted, view(tensor));
}

Launcher::View Launcher::productsOf(const View& a, const View& b, bool transposeA, bool transposeB) {
    View y = scratchView({a.shape[0], a.shape[transposeA ? 2 : 1], b.shape[transposeB ? 1 : 2]}, wideStorage());
    const auto typeOf = [](const View& each) {
        return TensorType{each.shape, each.format, TensorKind::Real, each.storage};
    };
    runOn({typeOf(a), typeOf(b), typeOf(y)}, {a.address, b.address, y.address},
          std::array{Operation(MatMul{0, 1, 2, kNoTensor, transposeA, transposeB})});
    return y;
}

Launcher::View Launcher::weigh(const Attention& of, const View& queries, const View& keys, TensorId weights,
                               const View* gradient) {
    View scores = productsOf(queries, keys, false, true);
    const int64_t lines = scores.shape[0] * scores.shape[1];
    inArithmetic([&]<class T>(T) {
        using Lines = WeighingLines<T>;
        T *const values = reinterpret_cast<T*>(scores.address), *const dvalues =
                                                                    gradient == nullptr
                                                                        ? nullptr
                                                                        : reinterpret_cast<T*>(gradient->address);
        Lines body{Lines::Top, math::AttentionParams(of, tensors_).at(of, addresses_), values,
                   scratchOf<LineSums<T>>(lines), dvalues};
        for (const auto stage : {Lines::Top, Lines::Total, Lines::Expected}) {
            body.stage = stage;
            if (stage != Lines::Expected || gradient != nullptr)
                reduce(Tiling::of(lines, scores.shape[2], false, 2), body);
        }
        forEach(scores.size(), AttentionSoftmaxKernel<T>{body, values, dvalues, out(weights)});
    });
    return scores;
}

void Launcher::operator()(const Sdpa& op) {
    const View queries = byHead(op.of.queries), keys = byHead(op.of.keys), values = byHead(op.of.values);
    fromHeads(productsOf(weigh(op.of, queries, keys, op.weights, nullptr), values, false, false), op.y);
}

void Launcher::operator()(const SdpaGrad& op) {
    const View queries = byHead(op.of.queries), keys = byHead(op.of.keys), values = byHead(op.of.values),
               dy = byHead(op.dy);
    const View dscores = productsOf(dy, values, false, true),
               weights = weigh(op.of, queries, keys, kNoTensor, &dscores);
    if (op.dvalues != kNoTensor) fromHeads(productsOf(weights, dy, true, false), op.dvalues);
    if (op.dqueries != kNoTensor) fromHeads(productsOf(dscores, keys, false, false), op.dqueries);
    if (op.dkeys != kNoTensor) fromHeads(productsOf(dscores, queries, true, false), op.dkeys);
}

}  // namespace mantissa::gpu
