// Convolutions of random shapes on the CPU, against the reference. Libraries choose their code by shape, and have had
// faults that only odd ones reach. The values are small whole numbers, so every order of summation gives the same bits.

#include <random>

#include "engine/ops/transfer.h"
#include "tests/support/models.h"

using namespace mantissa;
using namespace mantissa::testing;

namespace {

/// A Conv over the tensors 0, 1 and 2.
struct Case {
    Conv op{Conv::Pass::Forward, {}, 1, 0, 1, 2};
    Format format;
    std::array<Shape, 3> shapes{};

    explicit Case(std::mt19937& random) : format(random() % 2 == 0 ? kFloat32 : kBfloat16) {
        const auto oneOf = [&](const Shape& choices) { return choices[random() % choices.size()]; };
        const bool pointwise = random() % 3 == 0, same = random() % 2 == 0;
        Shape image{oneOf({1, 2, 3})}, features = image;
        for (WindowAxis* axis : {&op.window.rows, &op.window.columns}) {
            *axis = {pointwise ? 1 : oneOf({1, 2, 3, 3, 4, 5, 7}), oneOf({1, 1, 2, 2, 3})};
            axis->dilation = axis->stride == 1 ? oneOf({1, 1, 2}) : 1;
            image.push_back(oneOf({1, 2, 3, 4, 7, 8, 12, 17}));
            axis->padBefore = static_cast<int64_t>(random() % axis->extent());
            if (same || axis->outputSize(image.back()) == 0) axis->padSame(image.back());
            features.push_back(axis->outputSize(image.back()));
        }
        const int64_t channels = oneOf({1, 2, 3, 5, 8, 16, 19, 32}), kind = oneOf({0, 1, 1, 1, 2});
        op.groups = kind == 0 ? channels : kind;
        image.push_back(kind == 0 ? channels : kind * channels);
        features.push_back(op.groups * (kind == 0 ? oneOf({1, 1, 2}) : oneOf({1, 2, 5, 8, 16, 24})));
        shapes = {image, {op.window.rows.size, op.window.columns.size, image[3] / op.groups, features[3]}, features};
    }

    Array resultOn(Backend& backend) const {
        std::vector<TensorType> types;
        std::vector<std::unique_ptr<Buffer>> buffers;
        std::vector<std::byte*> addresses;
        for (const Shape& shape : shapes) {
            std::vector<double> values = valuesOf(randomArray(shape, types.size(), -3, 4));
            for (double& value : values) value = std::floor(value);
            const TensorType& type = types.emplace_back(backend.stored({shape, format}));
            upload(arrayOf(shape, values), type, *buffers.emplace_back(backend.allocate(type.bytes())), 0);
            addresses.push_back(buffers.back()->address());
        }
        backend.compile(types, std::array{Operation(op)})(addresses);
        return download(types[op.result()], *buffers[op.result()], 0);
    }
};

}  // namespace

class ConvolutionTest : public QObject {
    Q_OBJECT

private Q_SLOTS:
    void everyPassEqualsTheReference() {
        const std::unique_ptr<Backend> cpu = makeCpuBackend(), reference = makeReferenceBackend();
        for (int seed = 0; seed < std::max(700, qEnvironmentVariableIntValue("MANTISSA_SEEDS")); ++seed) {
            std::mt19937 random(seed);
            Case drawn(random);
            for (const Conv::Pass pass : {Conv::Pass::Forward, Conv::Pass::ImageGradient, Conv::Pass::KernelGradient}) {
                drawn.op.pass = pass;
                QVERIFY2(drawn.resultOn(*cpu) == drawn.resultOn(*reference),
                         text("seed ", seed, ": ", nameOf(drawn.op), " of ", describe(drawn.shapes[0]), " by ",
                              describe(drawn.shapes[1]))
                             .c_str());
            }
        }
    }
};

QTEST_GUILESS_MAIN(ConvolutionTest)
#include "convolution_test.moc"
