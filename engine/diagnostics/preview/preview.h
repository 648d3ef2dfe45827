#pragma once

// The augmentation preview: sample images after each preprocessing layer, in float32 and under a variant's policies.

#include "engine/diagnostics/preview/image_statistics.h"
#include "engine/diagnostics/preview/sample_images.h"
#include "engine/ops/backend.h"

namespace mantissa {

/// One sample after one stage.
struct PreviewFrame {
    std::shared_ptr<const FloatImage> reference;  // In float32.
    std::shared_ptr<const FloatImage> variant{};  // Under the variant. Null for the input.
    /// The stage's random draw for this sample, as in "12.5° clockwise".
    std::string drawDescription{};
};

/// The input, or one preprocessing layer, with its result for every sample.
struct PreviewStage {
    std::string node, className;
    Policy policy{};
    std::vector<PreviewFrame> frames{};
    /// The values that are shown as black and as white.
    std::array<double, 2> scale{};
    ImageErrorStats differences{};

    /// The number of distinct values, in float32 and under the variant.
    struct Levels {
        int64_t reference, variant;
    };
    std::optional<Levels> levels{};  // See Preview::countLevels().

    bool isInput() const { return !frames.front().variant; }
    double psnr() const { return differences.psnr(scale[1] - scale[0]); }
    /// Returns the gain at which to display the differences: the power of two that brings their RMS to between a
    /// quarter and a half of the scale.
    double gain() const;
};

/// Everything that a preview depends on.
struct PreviewRequest {
    Graph pipeline;
    std::shared_ptr<const Weights> weights;
    Policies policies;
    std::shared_ptr<const PreviewSamples> samples;
    /// The draws are those of the first step of a run with this seed.
    uint64_t seed = 0;
    bool narrowCoordinates = false;

    bool operator==(const PreviewRequest&) const = default;
};

/// A computed preview. Stages are shared with earlier previews where they have not changed.
struct Preview {
    PreviewRequest request;
    /// The input, and then each output of the pipeline.
    std::vector<std::shared_ptr<const PreviewStage>> stages{};
    std::string arithmetic{};  // Describes how the back end computes.

    bool hasLevels() const;
    /// Fills in each stage's `levels`. That takes as long as all the rest, so it is a separate step, which stops early
    /// if cancelled.
    void countLevels(const Cancelled& cancelled = {});
};

/// Back ends of one kind. Each works on a thread of its own.
using PreviewBackends = std::vector<std::shared_ptr<Backend>>;

/// Runs the samples through the pipeline, in float32 and under the policies. The leading stages of `earlier` are reused
/// as far as nothing has changed; it must come from the same kind of back end. Throws InputError.
Preview makePreview(const PreviewRequest& request, const PreviewBackends& backends, const Preview* earlier = nullptr);

}  // namespace mantissa
