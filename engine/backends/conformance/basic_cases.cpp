#include <numeric>

#include "engine/backends/conformance/case_writer.h"
#include "engine/numerics/policy.h"

namespace mantissa::conformance {
namespace {

class BasicCases : CaseWriter {
public:
    using CaseWriter::CaseWriter;

    void write() {
        maps();
        roundings();
        quantizations();
        combinations();
        matMuls();
        convolutions();
        pools();
        batchNormsAndSoftmaxes();
        layouts();
    }

private:
    void maps() {
        for (const Format other : {kFloat64, kFloat32, kFloat16, kBfloat16, kFloat8E4m3}) {
            begin("cast from {}", other.name());
            emit(Map{{}, in({37, 911}, Stress, other), out({37, 911})});
        }
        begin("cast from integers");
        emit(Map{{}, filled(TensorType::integers({3, 7}), Classes), out({3, 7})});
        for (int kind = 0; kind <= static_cast<int>(Function::Clip); ++kind) {
            const ElementFunction function{static_cast<Function>(kind), 0.3, 0.25, 2};
            begin("function {}", kind);
            emit(Map{function, in({7, 301}), out({7, 301})});
            emit(MapGrad{function, in({7, 301}), in({7, 301}, Signed), out({7, 301})});
        }
        begin("dropout");
        emit(Dropout{0.3, RandomKey(5), program().scalars(), in({33, 1031}), out({33, 1031})});
        for (const bool sameForAllRows : {false, true}) {
            begin("dropout with shared draws{}", sameForAllRows ? ", in every row" : "");
            emit(Dropout{0.4,
                         RandomKey(5),
                         program().scalars(),
                         in({3, 5, 7, 11}),
                         out({3, 5, 7, 11}),
                         {{{{11, 1}, {7, 0}, {5, 11}}}, 3, sameForAllRows}});
        }
        begin("a constant");
        std::vector<double> values(131);
        std::iota(values.begin(), values.end(), -40.25);
        emit(Constant{values, out({131})});
    }

    void roundings() {
        for (const auto& [mode, name] : kRoundingModes.entries) {
            for (const bool limits : {false, true}) {
                if (format_ == kFloat64) return;
                begin("{}{}", name, limits ? ", saturating and flushing" : "");
                emit(Round{{mode, limits, limits},
                           RandomKey(7),
                           911,
                           program().scalars(),
                           in({37, 911}, Stress, kFloat32),
                           out({37, 911})});
            }
        }
    }

    void quantizations() {
        // There is one for each path through a kernel. Of the odd block sizes, some are smaller than a vector.
        constexpr std::array kRecipes{"torchao_tensorwise",
                                      "mxfp4",
                                      "torchao_rowwise",
                                      "te_blockwise+block:128x128+scale:float32",
                                      "nvfp4+block:16x16+element-rounding:stochastic",
                                      "te_nvfp4+hadamard:on",
                                      "mxfp6+block:3x5+scale-rounding:nearest+element-rounding:zero",
                                      "te_current+hadamard:on+element:float8_e5m2",
                                      "torchao_rowwise+scale:e4m3+amax-factor:1.0625+hadamard:on",
                                      "te_delayed"};
        if (format_ == kFloat64) return;
        for (const char* const name : kRecipes) {
            const Quantization quantization = parseRecipe(name)[OperandRole::FpropInput];
            for (const Shape& shape : {Shape{141, 101, 1}, Shape{9, 256, 1}, Shape{1, 2051, 1}, Shape{70, 1, 1},
                                       Shape{3, 133, 13}, Shape{1, 35, 1061}}) {
                begin("{} of {}", name, describe(shape));
                Quantize op{.quantization = quantization,
                            .x = in(shape),
                            .y = out(shape, kFloat32),
                            .scalars = program().scalars(),
                            .key = RandomKey(5),
                            .undoesHadamard = shape[0] != 3};
                if (quantization.isDelayed) op.tensorAmax = in({1}, Fraction, kFloat32);
                emit(op);
                if (shape[0] != 3 || !quantization.hasTensorScale()) continue;
                std::tie(op.y, op.tensorScale) = std::pair(out(shape, kBfloat16), out({1}, kFloat32));
                emit(op);
            }
        }
    }

    void combinations() {
        const std::vector<std::vector<Shape>> layouts{
            // Each entry is the shape of the result, and then those of the terms.
            {{35, 1033}, {35, 1033}, {35, 1033}, {35, 1033}},
            {{3, 5, 7}, {3, 5, 7}, {3, 1, 7}},
            {{3, 1, 7}, {3, 5, 7}, {3, 1, 7}, {1, 5, 7}, {3, 5, 1}, {1, 1, 7}, {3, 5, 7}, {3, 5, 7}, {1, 1, 1}},
            {{3, 5, 7}, {3, 5, 1}, {1, 5, 7}},
            {{3, 5, 7}, {3, 1, 7}},
            {{1, 13}, {2701, 13}},
            {{1, 1031}, {5, 1031}},
            {{3, 1, 1, 7}, {3, 9, 5, 7}},
            {{3, 1, 7}, {3, 5, 7}, {3, 5, 7}},
            {{3, 701, 19}, {3, 701, 19}, {3, 1, 19}, {3, 1, 1}, {1, 1, 19}},
            {{3, 1, 19}, {3, 701, 19}, {3, 701, 19}},
            {{701, 3}, {701, 3}, {1, 3}},
            {{3, 5, 1}, {3, 5, 7}, {3, 5, 7}},
            {{1, 5, 1}, {3, 5, 7}},
            {{1, 1}, {1, 1}, {1, 1}},
            {{3, 5}},
        };
        for (const auto& shapes : layouts) {
            for (const auto kind : {Combine::Kind::Sum, Combine::Kind::Product}) {
                begin("{} of {} to {}", kind == Combine::Kind::Sum ? "sum" : "product", shapes.size() - 1,
                      describe(shapes[0]));
                Combine op{kind, {}, out(shapes[0])};
                for (size_t i = 1; i < shapes.size(); ++i) {
                    op.terms.push_back(in(shapes[i], i == 1 ? Stress : Signed));
                    if (kind == Combine::Kind::Sum) op.weights.push_back(i == 2 ? -1 : 0.75);
                }
                emit(op);
            }
        }
    }

    void matMuls() {
        for (const auto [m, k, n] :
             {std::array<int64_t, 3>{1, 1, 1}, {5, 7, 3}, {67, 129, 35}, {19, 1024, 16}, {65, 3, 512}, {34, 66, 18}}) {
            for (const int transposed : {0, 1, 2, 3}) {
                const bool ta = (transposed & 1) != 0, tb = (transposed & 2) != 0;
                begin("{} x {} x {}, transposition {}", m, k, n, transposed);
                emit(MatMul{in(ta ? Shape{k, m} : Shape{m, k}),
                            in(tb ? Shape{n, k} : Shape{k, n}, Signed),
                            out({m, n}),
                            ta ? kNoTensor : in({n}, Signed),
                            ta,
                            tb,
                            {tb ? Function::Relu : Function::Identity}});
            }
        }
        begin("a fused tanh");
        emit(MatMul{in({9, 3}), in({3, 41}, Signed), out({9, 41}), in({41}, Signed), false, false, {Function::Tanh}});
    }

    void convolutions() {
        struct Layout {
            Window window;
            int64_t channels, filters, groups;
        };
        for (const auto& [window, channels, filters, groups] : {
                 Layout{{{3, 1, 1, 1, 1}, {3, 1, 1, 1, 1}}, 1, 32, 1},
                 Layout{{{3, 1, 1, 1, 1}, {3, 1, 1, 1, 1}}, 16, 16, 1},
                 Layout{{{3, 2, 1, 0, 1}, {2, 3}}, 3, 5, 1},
                 Layout{{{2, 1, 2, 1, 1}, {3, 1, 3}}, 19, 7, 1},
                 Layout{{{1}, {1}}, 17, 33, 1},
                 Layout{{{1}, {1}}, 34, 18, 1},
                 Layout{{{3, 1, 1, 1, 1}, {3, 1, 1, 1, 1}}, 2, 34, 1},
                 Layout{{{1, 2}, {1, 2}}, 5, 3, 1},
                 Layout{{{3}, {3}}, 6, 4, 2},
                 Layout{{{3, 2, 1, 1, 1}, {3, 2, 1, 1, 1}}, 8, 8, 8},
                 Layout{{{3, 1, 1, 1, 1}, {3, 1, 1, 1, 1}}, 48, 48, 48},
                 Layout{{{5, 2, 1, 1, 2}, {5, 2, 1, 2, 2}}, 19, 19, 19},
                 Layout{{{2, 1, 2}, {2, 3}}, 16, 16, 16},
                 Layout{{{3}, {2}}, 3, 6, 3},
             }) {
            const Shape image{3, 8, 9, channels},
                kernel{window.rows.size, window.columns.size, channels / groups, filters},
                features{3, window.rows.outputSize(8), window.columns.outputSize(9), filters};
            begin("kernel {} in {} groups", describe(kernel), groups);
            using enum Conv::Pass;
            emit(Conv{Forward,
                      window,
                      groups,
                      in(image),
                      in(kernel, Signed),
                      out(features),
                      in({filters}, Signed),
                      {Function::Relu}});
            emit(Conv{Forward, window, groups, in(image), in(kernel, Signed), out(features)});
            emit(Conv{ImageGradient, window, groups, out(image), in(kernel, Signed), in(features)});
            emit(Conv{KernelGradient, window, groups, in(image), out(kernel), in(features, Signed)});
        }
    }

    void pools() {
        for (const Window& window :
             {Window{{2, 2}, {2, 2}}, Window{{3, 2, 1, 1, 1}, {2, 1, 1, 0, 1}}, Window{{11}, {9}}}) {
            for (const PoolKind kind : {PoolKind::Max, PoolKind::Average}) {
                const Shape image{11, 11, 9, 35},
                    pooled{11, window.rows.outputSize(11), window.columns.outputSize(9), 35};
                begin("{} to {}", kind == PoolKind::Max ? "maximum" : "average", describe(pooled));
                const TensorId argmax = kind == PoolKind::Max ? program().add(TensorType::integers(pooled)) : kNoTensor;
                emit(Pool{kind, window, in(image), out(pooled)});
                emit(Pool{kind, window, in(image), out(pooled), argmax});
                emit(PoolGrad{kind, window, in(pooled), out(image), argmax});
            }
        }
    }

    void batchNormsAndSoftmaxes() {
        for (const Shape& shape : {Shape{1, 3}, Shape{7, 5, 3}, Shape{1103, 31}, Shape{3, 1031}}) {
            const Shape channels{shape.back()};
            const auto parameter = [&](Fill fill) { return in(channels, fill, wide_); };
            begin("statistics of {}", describe(shape));
            emit(Moments{in(shape), out(channels, wide_), out(channels, wide_)});
            emit(BatchNorm{1e-3, false, in(shape), parameter(Signed), parameter(Fraction), kNoTensor, kNoTensor,
                           out(shape)});
            emit(BatchNorm{1e-3,
                           true,
                           in(shape),
                           parameter(Signed),
                           parameter(Fraction),
                           parameter(Signed),
                           parameter(Signed),
                           out(shape),
                           {Function::Relu}});
            for (const bool own : {false, true}) {
                emit(BatchNormGrad{1e-3, own, in(shape, Signed), parameter(Signed), parameter(Fraction),
                                   parameter(Signed), in(shape), out(shape), out(channels, wide_),
                                   out(channels, wide_)});
            }
            emit(Softmax{in(shape), out(shape)});
            emit(SoftmaxGrad{in(shape, Fraction), in(shape), out(shape)});
            emit(Softmax{in(shape), out(shape), true});
            emit(SoftmaxGrad{in(shape, Fraction), in(shape), out(shape), true});
        }
    }

    void layouts() {
        for (const size_t axis : {1U, 2U}) {
            const auto sized = [&](int64_t size) { return axis == 1 ? Shape{3, size, 5} : Shape{3, 5, size}; };
            begin("along axis {}", axis);
            emit(Concat{axis, {in(sized(2)), in(sized(1)), in(sized(4))}, out(sized(7))});
            emit(Slice{axis, 2, in(sized(7)), out(sized(3))});
        }
        begin("a rotation of axes");
        emit(Transpose{{0, 3, 1, 2}, in({2, 3, 5, 7}), out({2, 7, 3, 5})});
        emit(Transpose{{0, 1, 2}, in({3, 5, 7}), out({3, 5, 7}), 1});
        emit(Transpose{{1, 0}, in({5, 7}), out({7, 5}), 0});
        begin("reductions");
        emit(Amax{in({41, 1031}), program().add(TensorType::hostScalars(1))});
        emit(Distance{in({41, 1031}), in({41, 1031}, Signed, wide_), program().add(TensorType::hostScalars(2))});
        begin("probes");
        for (const Format judgedIn : {kFloat16, kFloat8E4m3})
            emit(ExponentHistogram{ExponentHistogram::Limits::of(judgedIn, false), in({41, 1031}),
                                   program().add(TensorType::integers({ExponentHistogram::kCounts})),
                                   program().add(TensorType::hostScalars(2))});
        emit(StridedSample{13, in({41, 1031}), out({3252}, wide_)});
        emit(StridedSample{4124, in({41, 1031}), out({10, 2062}, wide_), 2062});
    }
};

}  // namespace

void addBasicCases(Format format, std::vector<Case>& cases) {
    BasicCases(format, cases).write();
}

}  // namespace mantissa::conformance
