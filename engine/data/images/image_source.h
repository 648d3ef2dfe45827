#pragma once

#include <atomic>

#include "engine/data/images/image_folder.h"
#include "engine/support/mailbox.h"
#include "engine/training/batches.h"

namespace mantissa {

/// Serves batches of images, which are decoded when first needed. They are cached up to a memory budget, and the rest
/// are decoded again in each epoch. An image that turns out to be damaged is left out of its batch.
class ImageSource final : public BatchSource {
public:
    static constexpr size_t kDefaultCacheBytes = size_t{1} << 30U;

    /// Makes a batch for the model from pixels and their labels.
    using Collate = std::function<Batch(Array pixels, Array labels)>;

    ImageSource(const ImageFolder& folder, Shape shape, Collate collate, const TrainingConfig& training,
                size_t budgetBytes = kDefaultCacheBytes);

    int64_t stepsPerEpoch() const override { return sampler_.stepsPerEpoch(); }
    Batch training(int64_t step) override { return batchOf(training_, sampler_.rowsOf(step)); }
    int64_t validationBatches() const override { return sampler_.batchesIn(std::ssize(validation_)); }
    Batch validation(int64_t index) const override;
    std::string describeRow(int64_t row, bool heldOut) const override;
    std::vector<std::string> takeNotices() override { return notices_.drain(); }

    size_t bytesHeld() const { return bytesHeld_; }

private:
    struct Slot {
        ImageEntry entry;
        std::shared_ptr<const Array> pixels{};
        bool damaged = false;
    };

    /// Returns the cached or newly decoded pixels, or null for a damaged image.
    std::shared_ptr<const Array> pixelsOf(Slot& slot) const;
    Batch batchOf(std::vector<Slot>& set, std::span<const int64_t> rows) const;

    // Each set is read by one thread at a time.
    std::vector<Slot> training_;
    mutable std::vector<Slot> validation_;
    Shape shape_;
    Collate collate_;
    BatchSampler sampler_;
    size_t budgetBytes_;
    mutable std::atomic<size_t> bytesHeld_ = 0;
    mutable Mailbox<std::string> notices_;
};

}  // namespace mantissa
