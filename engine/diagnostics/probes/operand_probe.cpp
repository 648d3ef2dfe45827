#include "engine/diagnostics/probes/operand_probe.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "engine/diagnostics/verdict/statistics.h"
#include "engine/ops/fake_quantize.h"

namespace mantissa {
namespace {

/// A sample of an operand, in which what is not finite has become 0.
struct SampledMatrix {
    int64_t rows, columns;
    std::vector<float> values;
    float amax;  // Of the whole operand.

    /// Returns the mean square of each column, or with `byRow` of each row.
    std::vector<double> meanSquares(std::span<const float> all, bool byRow = false) const {
        std::vector<double> sums(byRow ? rows : columns);
        for (int64_t row = 0; row < rows; ++row) {
            for (int64_t column = 0; column < columns; ++column) {
                const double value = all[row * columns + column];
                sums[byRow ? row : column] += value * value;
            }
        }
        for (double& sum : sums) sum /= static_cast<double>(byRow ? columns : rows);
        return sums;
    }
};

/// What one quantization does to one sample.
struct QuantizedSample {
    OperandStatistics statistics{};
    std::vector<double> columnNoise{};  // The mean squared error of each column.
};

/// Measures the samples of one product under any recipe. What two recipes have in common is measured once.
class ProductMeter {
public:
    ProductMeter(const Runner::Result& result, const Product& product, std::span<const OperandSample* const> samples,
                 double lossScale)
        : product_(product) {
        for (const OperandSample* sample : samples) {
            samples_[sample->role] = sample;
            if (matrices_.contains(sample->values)) continue;
            Array array = result.read(sample->values);
            std::vector<float> values = std::get<std::vector<float>>(std::move(array.values));
            std::ranges::replace_if(values, [](float value) { return !std::isfinite(value); }, 0.0F);
            const auto amax = static_cast<float>(result.readScalar(sample->amax));
            const float finiteAmax = std::isfinite(amax) ? amax : finiteAmaxOf(values);
            matrices_.emplace(sample->values,
                              SampledMatrix{array.shape[0], array.shape[1], std::move(values), finiteAmax});
        }
        weighRows(lossScale);
    }

    /// Adds this product to the figures of its layer. `delayedAmax` has those that the run's state decides.
    void addTo(RecipeStatistics& layer, const Recipe& recipe, const std::map<OperandTensor, float>& delayedAmax = {}) {
        layer.multiplications += product_.multiplications;
        std::map<OperandRole, const QuantizedSample*> results;
        for (const auto& [role, sample] : samples_) {
            if (!recipe[role].isOn()) continue;
            const auto delayed = delayedAmax.find(tensorOf(role));
            const bool isDelayed = delayed != delayedAmax.end() && (recipe[role].isDelayed || product_.kerasFloat8);
            results[role] =
                &quantized(*sample, recipe[role], isDelayed ? std::optional(delayed->second) : std::nullopt);
            std::optional<OperandStatistics>& operand = layer.operands.at(static_cast<size_t>(role));
            operand = operand.value_or(OperandStatistics{});
            operand->keepWorst(results[role]->statistics);
        }
        layer.lossNoise =
            std::hypot(layer.lossNoise,
                       std::sqrt(lossVariance(results[OperandRole::FpropInput], results[OperandRole::FpropWeight])));
    }

private:
    const SampledMatrix& matrixOf(OperandRole role) const { return matrices_.at(samples_.at(role)->values); }

    /// Finds how much the loss depends on the product's result, and on each sampled row of it.
    void weighRows(double lossScale) {
        using enum OperandRole;
        const OperandRole role = samples_.contains(DgradGradient) ? DgradGradient : WgradGradient;
        if (!samples_.contains(role) || !samples_.contains(FpropInput)) return;
        const SampledMatrix &gradient = matrixOf(role), &input = matrixOf(FpropInput);
        rowWeights_ = gradient.meanSquares(gradient.values, true);
        const double mean = meanOf(rowWeights_);
        gradientSquares_ =
            mean * static_cast<double>(samples_[role]->rows * gradient.columns) / (lossScale * lossScale);
        if (mean == 0 || samples_[role]->rows != samples_[FpropInput]->rows || gradient.rows != input.rows)
            rowWeights_.clear();
        for (double& weight : rowWeights_) weight = std::sqrt(weight / mean);
        inputSquares_ = weightedSquares(input, input.values);
        weightSquares_ = matrixOf(FpropWeight).meanSquares(matrixOf(FpropWeight).values);
    }

    /// As meanSquares(), with each row of the product's input weighted by its gradient.
    std::vector<double> weightedSquares(const SampledMatrix& input, std::vector<float> values) const {
        for (int64_t row = 0; row < std::ssize(rowWeights_); ++row) {
            for (float& value : std::span(values).subspan(row * input.columns, input.columns))
                value *= static_cast<float>(rowWeights_[row]);
        }
        return input.meanSquares(values);
    }

    /// Independent errors in x and w give y[i, j] the variance sum_k (dx[i, k] w[k, j])^2 + (x[i, k] dw[k, j])^2. The
    /// loss gets that times the square of y's gradient.
    double lossVariance(const QuantizedSample* input, const QuantizedSample* weight) const {
        if (gradientSquares_ == 0) return 0;
        const bool hasSameChannels = samples_.at(OperandRole::FpropInput)->sumsAlongRows &&
                                     samples_.at(OperandRole::FpropWeight)->sumsAlongRows &&
                                     inputSquares_.size() == weightSquares_.size();
        const auto meanProduct = [&](const std::vector<double>& a, const std::vector<double>& b) {
            return hasSameChannels
                       ? std::inner_product(a.begin(), a.end(), b.begin(), 0.0) / static_cast<double>(a.size())
                       : meanOf(a) * meanOf(b);
        };
        const double perTerm = (input == nullptr ? 0 : meanProduct(input->columnNoise, weightSquares_)) +
                               (weight == nullptr ? 0 : meanProduct(inputSquares_, weight->columnNoise));
        return std::fmin(gradientSquares_ * static_cast<double>(product_.depth) * perTerm, kFloat32.largest());
    }

    const QuantizedSample& quantized(const OperandSample& sample, Quantization quantization,
                                     std::optional<float> delayedAmax) {
        // Without a history, a delayed amax is taken to be the current one. The libraries differ enough to see only in
        // their smallest e4m3 scales.
        quantization.isDelayed = false;
        quantization.followsTorchao &= quantization.scaleFormat == Quantization::ScaleFormat::E4m3;
        const SampledMatrix& x = matrices_.at(sample.values);
        const Shape lines = sample.sumsAlongRows ? Shape{x.rows, x.columns, 1} : Shape{1, x.rows, x.columns};
        const bool hasAxis =
            quantization.hadamard ||
            (quantization.isScaled() && quantization.granularity != Quantization::Granularity::Tensor &&
             (quantization.blockRows != quantization.blockLength || quantization.blockRows == 0));
        const auto [known, isNew] =
            results_.try_emplace({sample.values, quantization, hasAxis && sample.sumsAlongRows, delayedAmax});
        if (!isNew) return known->second;

        FakeQuantized result = quantizeSample(x, lines, quantization, delayedAmax);
        std::ranges::transform(result.values, x.values, result.values.begin(), std::minus{});
        std::vector<double> noise = x.meanSquares(result.values);
        const auto [signal, isNewSignal] = signals_.try_emplace(sample.values, 0);
        if (isNewSignal) signal->second = meanOf(x.meanSquares(x.values));
        const auto shareOf = [&](int64_t count) {
            return static_cast<float>(count) / static_cast<float>(std::max<int64_t>(result.nonZero, 1));
        };
        const double decibels = 10 * std::log10(signal->second / meanOf(noise));
        known->second.statistics = {
            shareOf(result.flushed), shareOf(result.saturated),
            signal->second == 0 ? 0
                                : static_cast<float>(std::fmin(x.amax / std::sqrt(signal->second), kFloat32.largest())),
            static_cast<float>(std::fmax(std::fmin(decibels, OperandStatistics::kExact), -OperandStatistics::kExact))};
        known->second.columnNoise =
            sample.role == OperandRole::FpropInput ? weightedSquares(x, std::move(result.values)) : std::move(noise);
        return known->second;
    }

    static FakeQuantized quantizeSample(const SampledMatrix& x, const Shape& lines, const Quantization& quantization,
                                        std::optional<float> delayedAmax) {
        if (quantization.isScaled()) {
            // The amax after a Hadamard transform is known only for the sample.
            const std::optional<float> amax = delayedAmax             ? delayedAmax
                                              : quantization.hadamard ? std::nullopt
                                                                      : std::optional(x.amax);
            return fakeQuantize(x.values, lines, quantization, {.tensorAmax = amax});
        }
        FakeQuantized result{x.values};
        for (float& value : result.values) {
            if (value == 0) continue;
            ++result.nonZero;
            result.saturated += std::abs(value) > quantization.element.largest() ? 1 : 0;
            value = static_cast<float>(roundTo(value, quantization.element, {.saturates = true}));
            result.flushed += value == 0 ? 1 : 0;
        }
        return result;
    }

    const Product& product_;
    std::map<OperandRole, const OperandSample*> samples_;
    std::map<TensorId, SampledMatrix> matrices_;
    std::map<TensorId, double> signals_;  // Mean squares.
    std::map<std::tuple<TensorId, Quantization, bool, std::optional<float>>, QuantizedSample> results_;
    double gradientSquares_ = 0;  // The sum over the whole gradient of the result, without the loss scale.
    std::vector<double> rowWeights_, inputSquares_, weightSquares_;
};

/// Returns the amax that the run's history gives each tensor of the product.
std::map<OperandTensor, float> delayedAmaxOf(const Product& product, const Plan& plan, const ModelState& state) {
    std::map<OperandTensor, float> all;
    for (const auto& [tensor, history] : product.histories)
        all[tensor] = finiteAmaxOf(std::get<std::vector<float>>(state.read(plan.amaxHistories[history].name).values));
    if (const std::optional<Float8Product>& keras = product.kerasFloat8) {
        const auto fromScale = [&](size_t index, Format element) {
            return static_cast<float>(state.read(plan.scalingState[index].name).at(0) * element.largest());
        };
        all = {{OperandTensor::Input, fromScale(keras->inputScale(), kFloat8E4m3)},
               {OperandTensor::Weight, fromScale(keras->kernelScale(), kFloat8E4m3)},
               {OperandTensor::Gradient, fromScale(keras->gradientScale(), kFloat8E5m2)}};
    }
    return all;
}

}  // namespace

void probeOperands(Runner& runner, Mode mode, const Batch& batch, const StepScalars& scalars,
                   std::span<const Recipe> others, ProbeRecord& record) {
    if (mode == Mode::OperandsValidation) runner.resetInference();
    const Runner::Result result = runner.run(mode, batch, scalars);
    const Plan& plan = result.plan();
    std::vector<std::vector<const OperandSample*>> samples(plan.products.size());
    for (const OperandSample& sample : plan.operandSamples) samples[sample.product].push_back(&sample);
    std::map<std::string_view, LayerStatistics*> layers;
    for (LayerStatistics& layer : record.layers) layers[layer.layer] = &layer;

    for (size_t index = 0; index < plan.products.size(); ++index) {
        const Product& product = plan.products[index];
        LayerStatistics& layer = *layers.at(runner.task().graph.nodes[product.node].layer);
        ProductMeter meter(result, product, samples[index], scalars.lossScale);
        if (const std::optional<Recipe>& own = layer.policy.recipe;
            own && own->isScaled() && product.isCoveredBy(*own)) {
            layer.ownRecipe = layer.ownRecipe.value_or(RecipeStatistics{own->name()});
            meter.addTo(*layer.ownRecipe, *own, delayedAmaxOf(product, plan, runner.state()));
        }
        for (const Recipe& recipe : others) {
            if (!product.isCoveredBy(recipe)) continue;
            const std::string name = recipe.name();
            const auto found = std::ranges::find(layer.otherRecipes, name, &RecipeStatistics::recipe);
            meter.addTo(
                found == layer.otherRecipes.end() ? layer.otherRecipes.emplace_back(RecipeStatistics{name}) : *found,
                recipe);
        }
    }
}

}  // namespace mantissa
