#include "engine/data/images/image_source.h"

#include <algorithm>
#include <numeric>

namespace mantissa {

ImageSource::ImageSource(const ImageFolder& folder, Shape shape, Collate collate, const TrainingConfig& training,
                         size_t budgetBytes)
    : shape_(std::move(shape)),
      collate_(std::move(collate)),
      sampler_(std::ssize(folder.training), training),
      budgetBytes_(budgetBytes) {
    for (const ImageEntry& entry : folder.training) training_.push_back({entry});
    for (const ImageEntry& entry : folder.validation) validation_.push_back({entry});
}

Batch ImageSource::validation(int64_t index) const {
    const int64_t first = index * sampler_.batchSize();
    std::vector<int64_t> rows(std::min(sampler_.batchSize(), std::ssize(validation_) - first));
    std::iota(rows.begin(), rows.end(), first);
    return batchOf(validation_, rows);
}

std::shared_ptr<const Array> ImageSource::pixelsOf(Slot& slot) const {
    if (slot.pixels || slot.damaged) return slot.pixels;
    try {
        auto pixels = std::make_shared<const Array>(readImage(slot.entry.path, shape_));
        const size_t bytes =
            visitValues([](const auto& values) { return std::span(values).size_bytes(); }, pixels->values);
        if (bytesHeld_.fetch_add(bytes) + bytes <= budgetBytes_) return slot.pixels = pixels;
        bytesHeld_ -= bytes;
        return pixels;
    } catch (const InputError& error) {
        slot.damaged = true;
        notices_.post(describeLeftOut(slot.entry.path, error.what()));
        return nullptr;
    }
}

Batch ImageSource::batchOf(std::vector<Slot>& set, std::span<const int64_t> rows) const {
    requireWithinLimits(withBatch(std::ssize(rows), shape_));
    std::vector<std::shared_ptr<const Array>> images(rows.size());
    const auto fetch = [&](size_t i) { images[i] = pixelsOf(set[rows[i]]); };
    const bool allHeld = std::ranges::all_of(rows, [&](int64_t row) { return set[row].pixels != nullptr; });
    if (!allHeld) forEachInParallel(rows.size(), fetch);

    std::vector<float> pixels;
    std::vector<int32_t> labels;
    std::vector<int64_t> taken;
    pixels.reserve(rows.size() * elementCount(shape_));
    const auto append = [&](const std::shared_ptr<const Array>& image, const Slot& slot) {
        if (!image) return;
        visitValues([&](const auto& values) { pixels.insert(pixels.end(), values.begin(), values.end()); },
                    image->values);
        labels.push_back(slot.entry.label);
        taken.push_back(&slot - set.data());
    };
    for (size_t i = 0; i < rows.size(); ++i) append(allHeld ? set[rows[i]].pixels : images[i], set[rows[i]]);
    // A batch cannot be empty, so the next image that can be read stands in.
    for (size_t later = 1; labels.empty() && later < set.size(); ++later) {
        Slot& slot = set[(rows.front() + later) % set.size()];
        append(pixelsOf(slot), slot);
    }
    if (labels.empty()) refuse("none of the images can be read any more.");
    const int64_t count = std::ssize(labels);
    Batch batch = collate_({withBatch(count, shape_), std::move(pixels)}, {{count}, std::move(labels)});
    batch.sourceRows = std::move(taken);
    return batch;
}

std::string ImageSource::describeRow(int64_t row, bool heldOut) const {
    const Path& path = (heldOut ? validation_ : training_).at(row).entry.path;
    return (path.parent_path().filename() / path.filename()).string();
}

}  // namespace mantissa
