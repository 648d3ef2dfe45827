#include "engine/diagnostics/portability_checks.h"

#include <algorithm>
#include <numeric>

#include "engine/ops/instruction.h"
#include "engine/ops/operations.h"
#include "engine/project/losses.h"

namespace mantissa {
namespace {

double dot(const float* a, const float* b, int64_t count) {
    return std::inner_product(a, a + count, b, 0.0, std::plus{}, [](double x, double y) { return x * y; });
}

/// Returns the largest magnitude of any attention score, masked or not, if that is above `limit`. Otherwise the result
/// is some value that is not above `limit`.
double largestScore(const Array& queries, const Array& keys, double limit) {
    const float *const q = std::get<std::vector<float>>(queries.values).data(),
                       *const k = std::get<std::vector<float>>(keys.values).data();
    const int64_t steps = queries.shape[1], keySteps = keys.shape[1], heads = keys.shape[2], depth = keys.shape[3];
    const double root = std::sqrt(static_cast<double>(depth));
    double largest = 0;
    for (int64_t line = 0; line < keys.shape[0] * heads; ++line) {
        const auto at = [&](const float* all, int64_t count, int64_t step) {
            return all + ((line / heads * count + step) * heads + line % heads) * depth;
        };
        double longestKey = 0;
        for (int64_t j = 0; j < keySteps; ++j)
            longestKey = std::max(longestKey, dot(at(k, keySteps, j), at(k, keySteps, j), depth));
        for (int64_t i = 0; i < steps; ++i) {
            const float* const query = at(q, steps, i);
            // By the Cauchy-Schwarz inequality, this bounds every score. It spares a healthy model nearly all the work.
            if (!(std::sqrt(dot(query, query, depth) * longestKey) / root > std::max(limit, largest))) continue;
            for (int64_t j = 0; j < keySteps; ++j)
                largest = std::max(largest, std::abs(dot(query, at(k, keySteps, j), depth)) / root);
        }
    }
    return largest;
}

std::optional<Cause> checkOperation(const Sdpa& op, const std::string& layer, const Runner::Result& probed) {
    const Format format = probed.plan().program.format(op.params.queries);
    const double score = largestScore(probed.read(op.params.queries), probed.read(op.params.keys), format.largest());
    if (score <= format.largest() || !std::isfinite(score)) return std::nullopt;
    return Cause{layer,
                 StepPass::Forward,
                 fmt::format("the attention scores of {} reached {}; {} ends at {}", layer, describeMagnitude(score),
                             format.name(), describeMagnitude(format.largest())),
                 {FindingKind::AttentionScores, "its scores", score, format}};
}

/// Returns the largest loss of any row, or of any element if the loss is a mean over elements.
double largestLoss(const Loss& op, const Runner::Result& probed) {
    const Array x = probed.read(op.x), target = probed.read(op.target);
    const Array mask = op.mask == kNoTensor ? Array{{1}, std::vector<int32_t>{1}} : probed.read(op.mask);
    const int64_t width = op.function.isElementwise() ? 1 : x.shape.back(), rows = x.size() / width,
                  targetWidth = target.size() / rows;
    const float *const predictions = std::get<std::vector<float>>(x.values).data(),
                       *const targets = std::get<std::vector<float>>(target.values).data();
    std::vector<float> gradient(width);
    double largest = 0;
    for (int64_t row = 0; row < rows; ++row) {
        if (mask.at(row / (rows / mask.size())) == 0) continue;
        const math::LossRow<float> values{predictions + row * width, targets + row * targetWidth, gradient.data(),
                                          width};
        largest = std::max(largest, math::scoreRow(op.function, values).loss);
    }
    return largest;
}

std::optional<Cause> checkOperation(const Loss& op, const Objective& objective, const std::string& layer,
                                    const Runner::Result& probed) {
    const Format format = probed.plan().program.format(op.x);
    const double loss = largestLoss(op, probed);
    if (!std::isfinite(loss)) return std::nullopt;
    if (loss > format.largest()) {
        const char* const term = lossSpec(objective.loss.kind).termName;
        return Cause{layer,
                     StepPass::Forward,
                     fmt::format("{} in the loss on {} reached {}; {} ends at {}", term, layer, describeMagnitude(loss),
                                 format.name(), describeMagnitude(format.largest())),
                     {FindingKind::LossIntermediate, fmt::format("{} of its loss", term), loss, format}};
    }
    const double probability = std::exp(-loss);
    const bool takesLogarithms = op.function.fromLogits && !objective.loss.fromLogits;
    if (!takesLogarithms || roundTo(probability, format) != 0) return std::nullopt;
    return Cause{layer,
                 StepPass::Forward,
                 fmt::format("{} gave a right answer a probability of {}, which is zero in {} and so has no logarithm",
                             layer, describeMagnitude(probability), format.name()),
                 {FindingKind::LossIntermediate, "a probability", probability, format}};
}

}  // namespace

std::vector<Cause> findPortabilityProblems(const Runner::Result& probed, const Task& task) {
    const std::vector<TensorId>& scores = probed.plan().scores;
    std::vector<Cause> found;
    for (const auto& [operation, origin] : probed.plan().narrowRangeOps) {
        const std::string& layer = task.graph.nodes[origin.node].layer;
        const auto* const loss = std::get_if<Loss>(&operation);
        const std::optional<Cause> problem =
            loss == nullptr
                ? checkOperation(std::get<Sdpa>(operation), layer, probed)
                : checkOperation(*loss, task.objectives[std::ranges::find(scores, loss->score) - scores.begin()], layer,
                                 probed);
        if (problem) found.push_back(*problem);
    }
    return found;
}

}  // namespace mantissa
