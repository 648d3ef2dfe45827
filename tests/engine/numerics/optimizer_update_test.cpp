// Checks that the CPU back end's fused update loop, its general path and the reference give the same bits.

#include "engine/ops/operations.h"
#include "engine/ops/upload_download.h"
#include "tests/support/models.h"
#include "tests/support/suites.h"

using namespace mantissa;
using namespace mantissa::testing;

namespace {

/// Runs one update in float32, and returns the bits of the variable and then of each slot.
std::vector<uint64_t> bitsAfterUpdate(Backend& backend, const OptimizerRule& rule, const RoundingRule& rounding) {
    const Shape shape{3, 1031};
    std::vector<TensorType> tensors{StepScalars::type(), {shape}, {shape}};
    Update op{rule, 0, 1, 2, {}, false, kNoTensor, rounding};
    for (size_t slot = 0; slot < op.slots.size(); ++slot) {
        op.slots[slot] = rule.slotNames()[slot] == nullptr ? kNoTensor : tensors.size();
        if (op.slots[slot] != kNoTensor) tensors.push_back({shape});
    }

    std::vector<std::unique_ptr<Buffer>> buffers;
    std::vector<std::byte*> addresses;
    addresses.reserve(tensors.size());
    for (const TensorType& type : tensors)
        addresses.push_back(buffers.emplace_back(backend.allocate(type.bytes()))->address());
    const StepScalars now{.lossScale = 8, .learningRate = 0.05, .iteration = 2};
    buffers[0]->write(0, std::as_bytes(std::span(&now, 1)));
    for (TensorId id = 1; id < tensors.size(); ++id)
        upload(randomArray(shape, id, id <= op.variable ? -3 : 0.05, 1), tensors[id], *buffers[id]);

    const Operation operation = op;
    backend.compile(tensors, std::span(&operation, 1))(addresses);
    std::vector<uint64_t> bits;
    for (TensorId id = op.variable; id < tensors.size(); ++id) {
        for (const double value : valuesOf(download(tensors[id], *buffers[id])))
            bits.push_back(std::bit_cast<uint64_t>(value));
    }
    return bits;
}

}  // namespace

class OptimizerUpdateTest : public QObject {
    Q_OBJECT

private Q_SLOTS:
    void theFusedLoopEqualsTheGeneralPathForEveryOptimizer() {
        const auto cpu = makeCpuBackend({}), reference = makeReferenceBackend();
        for (const OptimizerKind kind : optimizerKinds()) {
            for (const double momentum : {0.0, 0.5}) {
                const OptimizerRule rule{.kind = kind, .weightDecay = 0.1, .momentum = momentum};
                const std::vector<uint64_t> expected = bitsAfterUpdate(*reference, rule, {});
                QVERIFY(bitsAfterUpdate(*cpu, rule, {}) == expected);
                // Saturation changes none of these values, but rules out the fused loop.
                QVERIFY(bitsAfterUpdate(*cpu, rule, {.saturates = true}) == expected);
            }
        }
    }
};

REGISTER_TEST_CLASS(OptimizerUpdateTest)
#include "optimizer_update_test.moc"
