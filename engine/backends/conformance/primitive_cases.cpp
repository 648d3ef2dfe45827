#include "engine/backends/conformance/case_writer.h"

namespace mantissa::conformance {
namespace {

class PrimitiveCases : CaseWriter {
public:
    using CaseWriter::CaseWriter;

    void write() {
        pointwise();
        integers();
        if (format_ != kFloat64) chains();
        axisReductions();
        batchedMatMuls();
    }

private:
    TensorId integersOut(Shape shape) { return program().add(TensorType::integers(std::move(shape))); }
    TensorId classes(Shape shape) { return filled(TensorType::integers(std::move(shape)), Classes); }

    void pointwise() {
        using enum PointwiseFunction;
        const Shape whole{3, 7, 101};
        for (size_t index = 0; index < kPointwiseFunctions; ++index) {
            const auto function = static_cast<PointwiseFunction>(index);
            // Each of these would take extreme values past float32's range, or far from the largest result.
            const Fill fill = function == Power || function == Expm1 || function == FloorDivide ? Signed : Stress;
            for (const Shape& second : {whole, Shape{3, 1, 101}, Shape{1, 7, 1}, Shape{1, 1, 1}}) {
                if (operandCount(function) == 1 && second != whole) continue;
                begin("function {} with {}", index, describe(second));
                const Pointwise op{
                    function,
                    {function == Where ? mask({3, 7, 1}) : in(whole, fill),
                     operandCount(function) > 1 ? in(second, function == Power ? Classes : Signed) : kNoTensor,
                     function == Where ? in(whole) : kNoTensor},
                    isPredicate(function) ? integersOut(whole) : out(whole)};
                emit(op);
            }
        }
    }

    void integers() {
        using enum PointwiseFunction;
        const Shape shape{5, 37};
        for (const PointwiseFunction function : {Subtract, Multiply, Maximum, Less, And}) {
            begin("function {} of integers", static_cast<int>(function));
            emit(Pointwise{function, {classes(shape), classes({1, 37}), kNoTensor}, integersOut(shape)});
        }
        begin("hashes of integers of each length");
        const TensorId numbers = integersOut({5}), buckets = integersOut({1});
        emit(Constant{{7, -123, 1'234'567, 16'777'217, INT32_MIN}, numbers});
        emit(Constant{{INT32_MAX}, buckets});
        emit(Pointwise{HashBucket, {numbers, buckets, kNoTensor}, integersOut({5})});
        begin("integers from elsewhere");
        emit(Constant{{16'777'217, -3}, integersOut({2})});
        emit(Map{{}, in(shape, Signed), integersOut(shape)});
        emit(Gather{classes({7}), classes({3, 5}), integersOut({7, 5})});
        emit(Extremum{true, classes({3, 9, 5}), integersOut({3, 1, 5}), integersOut({3, 1, 5})});
        begin("a host scalar");
        emit(Slice{0, 1, program().scalars(), out({1})});
    }

    /// A chain of correctly rounded steps, so that any rounding left out shows in the bits. Only the comparison
    /// mixes formats, since a sum of two would be rounded twice in float and once in double.
    void chains() {
        using enum PointwiseFunction;
        for (const Shape& whole : {Shape{3, 7, 5}, Shape{9, 5, 1031}}) {
            begin("a chain over {}", describe(whole));
            const TensorId x = in(whole), byRow = in({whole[0], whole[1], 1}, Fraction),
                           byColumn = in({1, 1, whole[2]}, Signed), flat = in({elementCount(whole)}, Signed, wide_),
                           third = out({1, 1, 1});
            FusedPointwise op{.inputs = {x, byRow, byColumn, flat}, .constants = {{{1.0 / 3}, third}}, .shape = whole};
            const auto step = [&](PointwiseFunction function, TensorId a, TensorId b, TensorId c = kNoTensor) {
                const TensorId y = isPredicate(function) ? integersOut(whole) : out(whole);
                op.steps.emplace_back(Pointwise{function, {a, b, c}, y});
                return y;
            };
            const TensorId quotient = step(Divide, step(Multiply, x, third), byRow),
                           shifted = step(Add, quotient, byColumn), isBelow = step(Less, shifted, flat),
                           chosen = step(Where, isBelow, shifted, x), rectified = out(whole),
                           gradient = out(whole, wide_);
            op.steps.emplace_back(Map{{Function::Relu}, chosen, rectified});
            op.steps.emplace_back(MapGrad{{Function::Relu}, rectified, quotient, gradient});
            op.outputs = {quotient, isBelow, rectified, gradient};
            emit(op);
        }
    }

    void axisReductions() {
        for (const Shape& shape : {Shape{5, 1031, 1}, Shape{3, 17, 35}, Shape{1, 1, 3}}) {
            const Shape reduced{shape[0], 1, shape[2]};
            for (const bool flag : {false, true}) {
                begin("along the middle of {}, {}", describe(shape), flag);
                emit(Extremum{flag, in(shape), out(reduced)});
                emit(Extremum{flag, in(shape), out(reduced), integersOut(reduced)});
                emit(Extremum{flag, in(shape, Classes), out(reduced), integersOut(reduced)});
                emit(CumulativeSum{flag, in(shape), out(shape)});
            }
        }
        begin("strided slices");
        emit(Slice{1, 2, in({3, 11, 5}), out({3, 3, 5}), 4});
        emit(Slice{2, 1, in({3, 5, 12}), out({3, 5, 6}), 2});
        if (format_ == kFloat64) return;
        begin("sums that are rounded at each step");
        emit(ScatterAdd{classes({301}), in({301, 19}), out({3, 19}), format_});
        emit(CumulativeSum{false, in({3, 301, 2}), out({3, 301, 2}), format_});
        const Window window{{3, 2, 1, 1, 1}, {9, 1, 1, 0, 1}};
        const Shape image{3, 11, 13, 19}, pooled{3, window.rows.outputSize(11), window.columns.outputSize(13), 19};
        emit(Pool{PoolKind::Sum, window, in(image), out(pooled), kNoTensor, format_});
        emit(PoolGrad{PoolKind::Sum, window, in(pooled), out(image)});
    }

    void batchedMatMuls() {
        for (const auto [batch, m, k, n] : {std::array<int64_t, 4>{1, 5, 7, 3}, {3, 67, 129, 35}, {38, 19, 8, 21}}) {
            for (const int transposed : {0, 1, 2, 3}) {
                const bool ta = (transposed & 1) != 0, tb = (transposed & 2) != 0;
                begin("{} of {} x {} x {}, transposition {}", batch, m, k, n, transposed);
                emit(MatMul{in(ta ? Shape{batch, k, m} : Shape{batch, m, k}),
                            in(tb ? Shape{batch, n, k} : Shape{batch, k, n}, Signed), out({batch, m, n}), kNoTensor, ta,
                            tb});
            }
        }
        if (format_ == kFloat64) return;
        for (const int64_t columns : {35, 1031}) {
            // Sums of small integers are exact, so every back end rounds the same product.
            begin("a product of {} columns that is rounded before its bias", columns);
            emit(MatMul{.a = in({37, 331}, Classes),
                        .b = in({331, columns}, Classes),
                        .y = out({37, columns}),
                        .bias = in({columns}, Signed),
                        .activation = {Function::Relu},
                        .roundsBeforeBias = true});
        }
    }
};

}  // namespace

void addPrimitiveCases(Format format, std::vector<Case>& cases) {
    PrimitiveCases(format, cases).write();
}

}  // namespace mantissa::conformance
