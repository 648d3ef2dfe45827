#pragma once

#include "engine/diagnostics/preview/figures.h"
#include "engine/diagnostics/preview/samples.h"
#include "engine/ops/backend.h"

namespace mantissa {

/// One sample after one stage.
struct PreviewFrame {
    std::shared_ptr<const Picture> exact;  // In float32.
    std::shared_ptr<const Picture> own{};  // Under the variant. Null for the input.
    std::string drawn{};
};

struct PreviewStage {
    std::string node, className;
    Policy policy{};
    std::vector<PreviewFrame> frames{};
    /// The values that are shown as black and as white.
    std::array<double, 2> scale{};
    Differences differences{};

    struct Levels {
        int64_t exact, own;
    };
    std::optional<Levels> levels{};  // See Preview::countLevels().

    bool isInput() const { return !frames.front().own; }
    double psnr() const { return differences.psnr(scale[1] - scale[0]); }
    /// The power of two that brings the typical difference to between a quarter and a half of the scale.
    double gain() const;
};

struct PreviewRequest {
    Graph pipeline;
    std::shared_ptr<const Weights> weights;
    Policies policies;
    std::shared_ptr<const Samples> samples;
    /// The draws are those of the first step of a run with this seed.
    uint64_t seed = 0;
    bool narrowCoordinates = false;

    bool operator==(const PreviewRequest&) const = default;
};

struct Preview {
    PreviewRequest request;
    /// The input, and then each output of the pipeline.
    std::vector<std::shared_ptr<const PreviewStage>> stages{};
    std::string arithmetic{};  // Of the back end.

    bool hasLevels() const;
    /// Counting takes as long as all the rest, so it is done apart. It stops early if it is cancelled.
    void countLevels(const Cancelled& cancelled = {});
};

/// Back ends of one kind. Each works on a thread of its own.
using Backends = std::vector<std::shared_ptr<Backend>>;

/// Runs the samples through the pipeline, in float32 and under the policies. The stages of `earlier`, which is from the
/// same kind of back end, are kept as far as nothing has changed. Throws InputError.
Preview makePreview(const PreviewRequest& request, const Backends& backends, const Preview* earlier = nullptr);

}  // namespace mantissa
