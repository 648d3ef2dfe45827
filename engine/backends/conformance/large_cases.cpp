#include "engine/backends/conformance/case_writer.h"

namespace mantissa::conformance {
namespace {

/// Tensor cores truncate where float32 arithmetic rounds, which shows in a long sum. So 16-bit operands are integers.
class LargeCases : CaseWriter {
public:
    using CaseWriter::CaseWriter;

    void write() {
        matMuls();
        convolutions();
    }

private:
    TensorId stressed(Shape shape) { return in(std::move(shape), format_ == kFloat32 ? Stress : StressIntegers); }
    TensorId finite(Shape shape) { return in(std::move(shape), format_ == kFloat32 ? Signed : SignedIntegers); }

    void matMuls() {
        begin("a dense layer");
        emit(MatMul{stressed({256, 256}), finite({256, 256}), out({256, 256}), finite({256})});
        begin("a dense layer's input gradient");
        emit(MatMul{stressed({512, 128}), finite({256, 128}), out({512, 256}), kNoTensor, false, true});
        begin("a dense layer's kernel gradient");
        emit(MatMul{stressed({2048, 64}), finite({2048, 128}), out({64, 128}), kNoTensor, true});
        begin("a dense layer of odd sizes");
        emit(MatMul{stressed({251, 259}), finite({259, 261}), out({251, 261}), finite({261})});
    }

    void convolutions() {
        for (const int64_t stride : {1, 2}) {
            const WindowAxis axis{3, stride, 1, 1, 1};
            const Window window{axis, axis};
            const int64_t side = 14 * stride;
            const Shape image{8, side, side, 32}, kernel{3, 3, 32, 64}, features{8, 14, 14, 64};
            begin("a convolution of {}", describe(image));
            using enum Conv::Pass;
            emit(Conv{Forward, window, 1, stressed(image), finite(kernel), out(features),
                      stride == 1 ? kNoTensor : finite({64})});
            emit(Conv{ImageGradient, window, 1, out(image), finite(kernel), stressed(features)});
            emit(Conv{KernelGradient, window, 1, stressed(image), out(kernel), finite(features)});
        }
    }
};

}  // namespace

std::vector<Case> largeCases(Format format) {
    std::vector<Case> all;
    LargeCases(format, all).write();
    return all;
}

}  // namespace mantissa::conformance
