// Compares the CPU kernels with the reference back end at many sizes. Our kernels and oneDNN's choose their code path
// by shape, and only odd shapes reach some bugs. Inputs to MatMul and Conv are small integers, so every order of
// summation gives the same bits.

#include <numeric>
#include <random>

#include "engine/ops/operations.h"
#include "engine/ops/upload_download.h"
#include "tests/support/models.h"
#include "tests/support/suites.h"

using namespace mantissa;
using namespace mantissa::testing;

namespace {

int64_t oneOf(std::mt19937& random, const Shape& choices) {
    return choices[random() % choices.size()];
}

Format anyFormat(std::mt19937& random) {
    return std::array{kFloat32, kBfloat16, kFloat16}[random() % 3];
}

int seedCount(int minimum) {
    return std::max(minimum, qEnvironmentVariableIntValue("MANTISSA_SEEDS"));
}

Array resultOn(Backend& backend, const Operation& operation, const std::vector<Shape>& shapes, Format format) {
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
    backend.compile(types, std::array{operation})(addresses);
    const TensorId result = writesOf(operation).front();
    return download(types[result], *buffers[result], 0);
}

bool matchesReference(Backend& backend, const Operation& operation, const std::vector<Shape>& shapes, Format format) {
    return resultOn(backend, operation, shapes, format) == resultOn(*makeReferenceBackend(), operation, shapes, format);
}

/// A random Conv whose image, kernel and features are the tensors 0, 1 and 2.
struct ConvCase {
    Conv op{Conv::Pass::Forward, {}, 1, 0, 1, 2};
    Format format;
    std::vector<Shape> shapes;

    explicit ConvCase(std::mt19937& random) : format(anyFormat(random)) {
        const auto oneOf = [&](const Shape& choices) { return ::oneOf(random, choices); };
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

    /// Turns the case into one of the depthwise convolutions that have our own kernel.
    void makeDepthwise(std::mt19937& random) {
        const int64_t channels = oneOf(random, {16, 19, 40}), size = oneOf(random, {3, 5}),
                      rows = oneOf(random, {1, 3, 9});
        const int64_t side = oneOf(random, {1, 2, 7, 14, rows == 1 ? 90 : 5});
        WindowAxis axis{size, oneOf(random, {1, 2, 3})};
        if (side < size || random() % 2 == 0) axis.padSame(side);
        std::tie(op.window, op.groups) = std::pair(Window{axis, axis}, channels);
        shapes = {{rows, side, side, channels},
                  {size, size, 1, channels},
                  {rows, axis.outputSize(side), axis.outputSize(side), channels}};
    }

    /// Describes the first pass whose result differs from the reference's. Empty if all agree.
    std::string mismatchOn(Backend& backend) {
        for (const Conv::Pass pass : {Conv::Pass::Forward, Conv::Pass::ImageGradient, Conv::Pass::KernelGradient}) {
            op.pass = pass;
            if (matchesReference(backend, op, shapes, format)) continue;
            const auto axis = [](const WindowAxis& it) {
                return fmt::format("stride {}, dilation {}, padding {} + {}", it.stride, it.dilation, it.padBefore,
                                   it.padAfter);
            };
            return fmt::format("pass {} of {} by {} in {}; {} groups; rows: {}; columns: {}", static_cast<int>(pass),
                               describe(shapes[0]), describe(shapes[1]), format.name(), op.groups, axis(op.window.rows),
                               axis(op.window.columns));
        }
        return {};
    }
};

Task taskOf(const Shape& sample, const std::vector<Layer>& layers) {
    return {chain(sample, layers), {{layers.back().name, {}}}};
}

Weights gradientsOf(const Task& task, const Batch& batch, Backend& backend) {
    Arena arena(backend);
    Runner runner(task, {}, {}, arena);
    const Runner::Result result = runner.run(Mode::Train, batch);
    Weights gradients;
    for (const auto& [name, tensor] : result.plan().gradients) gradients[name] = result.read(tensor);
    return gradients;
}

}  // namespace

class KernelsTest : public QObject {
    Q_OBJECT

private Q_SLOTS:
    void everyConvolutionEqualsTheReference() {
        const std::unique_ptr<Backend> cpu = makeCpuBackend();
        std::vector<std::string> mismatches;
        for (int seed = 0; seed < seedCount(3000); ++seed) {
            std::mt19937 random(seed);
            ConvCase randomCase(random);
            if (seed % 8 == 0) randomCase.makeDepthwise(random);
            if (const std::string mismatch = randomCase.mismatchOn(*cpu); !mismatch.empty())
                mismatches.push_back(fmt::format("seed {}: {}", seed, mismatch));
        }
        for (const std::string& mismatch : mismatches) qWarning("%s", mismatch.c_str());
        QVERIFY(mismatches.empty());
    }

    void aLargeBatchIsConvolvedInParts() {
        std::mt19937 random(0);  // NOLINT(bugprone-random-generator-seed)
        ConvCase large(random);
        large.op = {Conv::Pass::Forward, {{2, 1}, {1, 1}}, 1, 0, 1, 2};
        large.shapes = {{12, 65, 64, 8}, {2, 1, 8, 8}, {12, 64, 64, 8}};
        for (const Format format : {kBfloat16, kFloat16}) {
            large.format = format;
            QCOMPARE(large.mismatchOn(*makeCpuBackend({.threads = 1})), "");
        }
    }

    void everyMatMulEqualsTheReference() {
        const Shape sizes{1, 2, 5, 6, 7, 16, 17, 48, 65, 97, 130, 321, 400, 643, 1300, 2500};
        for (int seed = 0; seed < seedCount(200); ++seed) {
            std::mt19937 random(seed);
            int64_t m = 0, k = 0, n = 0;
            while (m == 0 || m * k * n > 6'000'000)
                std::tie(m, k, n) = std::tuple{oneOf(random, sizes), oneOf(random, sizes), oneOf(random, sizes)};
            MatMul op{0, 1, 2, random() % 2 == 0 ? 3 : kNoTensor, random() % 2 == 0, random() % 2 == 0};
            if (random() % 3 == 0) op.activation = {Function::Relu};
            const auto cpu = makeCpuBackend({.threads = static_cast<int>(oneOf(random, {1, 2, 3, 6}))});
            const std::vector<Shape> shapes{
                op.transposeA ? Shape{k, m} : Shape{m, k}, op.transposeB ? Shape{n, k} : Shape{k, n}, {m, n}, {n}};
            QVERIFY2(matchesReference(*cpu, op, shapes, anyFormat(random)),
                     fmt::format("seed {}: {}", seed, describe(Shape{m, k, n})).c_str());
        }
    }

    void anRnnIsRightHoweverItsRowsAreSplitAmongThreads() {
        // The sizes cover all three schedules: lockstep, one group of rows on each thread, and several groups on each.
        for (const auto& [rows, units] : {std::pair{3, 150}, {13, 150}, {101, 20}}) {
            for (const char* className : {"LSTM", "GRU"}) {
                const Task task = taskOf({4, 3}, {{"out", className, {{"units", units}}}});
                const Batch batch{
                    rows, {{"x", randomArray({rows, 4, 3}, 1)}}, {{"out", randomArray({rows, units}, 2)}}};
                const Weights got = gradientsOf(task, batch, *makeCpuBackend({.threads = 2}));
                for (const auto& [name, expected] : gradientsOf(task, batch, *makeReferenceBackend())) {
                    for (int64_t i = 0; i < expected.size(); ++i) VERIFY_NEAR(got.at(name).at(i), expected.at(i), 1e-8);
                }
            }
        }
    }

    void wideConvolutionsAreRightOnAnyNumberOfThreads() {
        std::mt19937 random(0);  // NOLINT(bugprone-random-generator-seed)
        ConvCase wide(random);
        const WindowAxis axis{3, 1, 1, 1, 1};
        wide.op = {Conv::Pass::Forward, {axis, axis}, 1, 0, 1, 2};
        // Several blocks of channels and of filters; many bands of lines; and lines that are longer than a block.
        for (const auto& [image, filters] : {std::pair{Shape{2, 3, 4, 200}, 150},
                                             {{5, 21, 20, 17}, 9},
                                             {{6, 15, 20, 18}, 9},
                                             {{1, 3, 600, 3}, 18},
                                             {{2, 3, 600, 3}, 18}}) {
            wide.shapes = {image, {3, 3, image[3], filters}, {image[0], image[1], image[2], filters}};
            for (const int threads : {1, 3}) {
                wide.format = threads == 1 ? kFloat32 : kBfloat16;
                QCOMPARE(wide.mismatchOn(*makeCpuBackend({.threads = threads})), "");
            }
        }
    }

    void everyTransposeEqualsTheReference() {
        const std::unique_ptr<Backend> cpu = makeCpuBackend();
        for (int seed = 0; seed < seedCount(300); ++seed) {
            std::mt19937 random(seed);
            Shape x(2 + random() % 3), y;
            while (x.front() == 0 || elementCount(x) > 30'000)
                std::ranges::generate(x, [&] { return oneOf(random, {1, 3, 3, 8, 13, 70, 300}); });
            Transpose op{std::vector<size_t>(x.size()), 0, 1};
            std::iota(op.order.begin(), op.order.end(), 0);
            std::ranges::shuffle(op.order, random);
            if (random() % 4 == 0) op.reversed = random() % x.size();
            for (const size_t axis : op.order) y.push_back(x[axis]);
            QVERIFY2(matchesReference(*cpu, op, {x, y}, anyFormat(random)), fmt::format("seed {}", seed).c_str());
        }
    }

    void aNanInAPaddedTokenReachesEveryQueryAsInPyTorch() {
        constexpr int64_t kTokens = 40;
        const std::unique_ptr<Backend> cpu = makeCpuBackend();
        const TensorType heads{{1, kTokens, 1, 1}};
        const std::vector types{heads, heads, TensorType::integers({1, kTokens}), heads};
        std::vector<float> scores(kTokens), values(kTokens, 3), y(kTokens);
        std::vector<int32_t> mask(kTokens, 1);
        mask.back() = 0;
        const Executable attend =
            cpu->compile(types, std::array{Operation(Sdpa{{.queries = 0, .keys = 0, .values = 1, .keyMask = 2}, 3})});
        const auto bytesOf = [](auto& all) { return reinterpret_cast<std::byte*>(all.data()); };
        const std::array addresses{bytesOf(scores), bytesOf(values), bytesOf(mask), bytesOf(y)};
        values.back() = 1000;
        attend(addresses);
        VERIFY_NEAR(y.front(), 3, 1e-5);
        values.back() = INFINITY;
        attend(addresses);
        QVERIFY(std::ranges::all_of(y, [](float value) { return std::isnan(value); }));
    }
};

REGISTER_TEST_CLASS(KernelsTest)
#include "kernels_test.moc"
