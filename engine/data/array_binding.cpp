#include "engine/data/array_binding.h"

#include <algorithm>
#include <cmath>

namespace mantissa {
namespace {

Shape squeezedSample(const Shape& shape) {
    Shape sample = withoutBatch(shape);
    std::erase(sample, 1);
    return sample;
}

/// Binds one set of arrays, such as the training set, to a model.
class ArrayBinder {
public:
    ArrayBinder(Arrays arrays, std::vector<std::string>& unused, const Graph& graph, const LoweredModel& model)
        : arrays_(std::move(arrays)), unused_(unused), graph_(graph), model_(&model) {}

    Batch bind(const std::vector<Objective>& objectives) && {
        std::map<std::string, std::string> inputKeys, targetKeys, weightKeys;
        for (const NamedTensor& input : model_->inputs)
            inputKeys[input.name] = keyFor("input", input.name, model_->inputs.size() == 1 ? "x" : "");
        resolveDynamicSizes(inputKeys);
        for (const auto& [name, tensor] : model_->inputs) {
            const std::string& key = inputKeys[name];
            const TensorType type = model_->program.type(tensor);
            requireShape(key, type.shape, fmt::format("the input '{}'", name));
            if (const std::optional<int64_t> ids = model_->vocabularySizeOf(tensor)) {
                requireIntegersIn(
                    key, 0, static_cast<double>(*ids - 1),
                    fmt::format("the ids that the input '{}' has embeddings for are 0 to {}", name, *ids - 1));
            } else if (!type.isReal()) {
                requireIntegersIn(key, INT32_MIN, INT32_MAX, fmt::format("the input '{}' takes integers", name));
            }
        }
        for (const Objective& objective : objectives) {
            if (objective.loss.isModelsOwn) continue;
            checkTarget(targetKeys[objective.output] =
                            keyFor("output", objective.output, objectives.size() == 1 && !isInput("y") ? "y" : ""),
                        objective);
            if (const std::string key = weightKeyFor(objective); !key.empty())
                checkWeights(weightKeys[objective.output] = key, objective);
        }
        for (const auto& [name, key] : inputKeys) batch_.inputs[name] = take(key);
        for (const auto& [name, key] : targetKeys) batch_.targets[name] = take(key);
        for (const auto& [name, key] : weightKeys) batch_.sampleWeights[name] = take(key);
        for (const auto& entry : arrays_) {
            if (!uses_.contains(entry.first)) unused_.push_back(entry.first);
        }
        return std::move(batch_);
    }

private:
    bool isInput(const std::string& name) const {
        return std::ranges::count(model_->inputs, name, &NamedTensor::name) > 0;
    }

    /// Lowers the model again with the arrays' sizes in place of its dynamic input sizes.
    void resolveDynamicSizes(const std::map<std::string, std::string>& inputKeys) {
        InputShapes sizes;
        for (const auto& [name, declared] : model_->dynamicInputs) {
            Shape& shape = arrays_.at(inputKeys.at(name)).shape;
            const Shape given = shape;
            if (shape.size() == declared.size() && declared.back() == 1) shape.push_back(1);
            if (shape.size() == declared.size() + 2 && shape.back() == 1) shape.pop_back();
            const auto fits = [](int64_t wanted, int64_t size) {
                return wanted == kDynamicSize ? size > 0 : wanted == size;
            };
            sizes[name] = withoutBatch(shape);
            if (!std::ranges::equal(declared, sizes[name], fits))
                refuse("'{}' is {}, but the input '{}' needs {}.", inputKeys.at(name), describe(given), name,
                       describeBatched(withBatch(1, declared)));
        }
        if (!sizes.empty()) model_ = &(sized_ = lowerChecked(graph_, sizes, {}, {}));
    }

    std::vector<std::string> allNames() const {
        std::vector<std::string> names = unused_;
        for (const auto& entry : arrays_) names.push_back(entry.first);
        return names;
    }

    /// Returns the name of the array for an input or output: `name` if there is such an array, or else `alias`.
    std::string keyFor(const char* role, const std::string& name, const std::string& alias) {
        // An output that happens to have an input's name must not take the inputs as its targets.
        const bool misleads = alias == "y" && (name == "x" || isInput(name)) && arrays_.contains(alias);
        const std::string key = arrays_.contains(name) && !misleads ? name : alias;
        if (!arrays_.contains(key)) {
            refuse("there is no array for the {} '{}'. Call it '{}{}'. The data has: {}.", role, name, name,
                   alias.empty() || alias == name ? "" : "' or '" + alias, shortList(allNames()));
        }
        const int64_t rows = arrays_.at(key).rows();
        if (rows == 0) refuse("'{}' has no rows.", key);
        if (uses_.empty()) batch_.rows = rows;
        if (rows != batch_.rows) {
            refuse("'{}' has {} rows, but '{}' has {}. They must be equal.", key, rows, uses_.begin()->first,
                   batch_.rows);
        }
        ++uses_[key];
        return key;
    }

    /// Checks an array's shape. Axes of size 1 are ignored, so [28, 28] fits [28, 28, 1].
    void requireShape(const std::string& key, const Shape& wanted, const std::string& user,
                      const char* hint = "") const {
        const Shape& given = arrays_.at(key).shape;
        if (squeezedSample(given) == squeezedSample(wanted)) return;
        refuse("'{}' is {}, but {} needs {}.{}", key, describe(given), user, describeBatched(wanted), hint);
    }

    void requireIntegersIn(const std::string& key, double min, double max, const std::string& need,
                           std::optional<int64_t> exception = {}) const {
        const Array& array = arrays_.at(key);
        for (int64_t i = 0, size = array.size(); i < size; ++i) {
            const double value = array.at(i);
            if (value >= min && value <= max && value == std::floor(value)) continue;
            if (exception && value == static_cast<double>(*exception)) continue;
            refuse("'{}' holds {:g} at row {}, but {}.", key, value, i / (size / array.rows()), need);
        }
    }

    Shape outputShape(const Objective& objective) const {
        return model_->program.shape(std::ranges::find(model_->outputs, objective.output, &NamedTensor::name)->tensor);
    }

    void checkTarget(const std::string& key, const Objective& objective) const {
        const LossFunction& loss = objective.loss;
        const Shape shape = outputShape(objective), wanted = targetShape(loss, shape);
        const char* const hint =
            loss.kind == LossKind::SparseCategoricalCrossentropy ? " For one-hot targets use CategoricalCrossentropy."
            : loss.kind == LossKind::CategoricalCrossentropy ? " For class numbers use SparseCategoricalCrossentropy."
            : loss.isCategorical() && !loss.isSparse()       ? " That loss takes one-hot rows, and not class numbers."
                                                             : "";
        requireShape(key, wanted, fmt::format("the loss on '{}'", objective.output), hint);
        if (loss.takesMargins() && loss.isBinary()) requireHingeLabels(key);
        if (!loss.isSparse()) return;
        const int64_t last = elementCount(shape) / elementCount(wanted) - 1;
        requireIntegersIn(key, 0, static_cast<double>(last),
                          fmt::format("the classes of '{}' are 0 to {}", objective.output, last), loss.ignoreClass);
    }

    /// Keras takes 0 for -1 only in a batch of nothing but 0 and 1, so among other labels its meaning would vary.
    void requireHingeLabels(const std::string& key) const {
        const Array& labels = arrays_.at(key);
        bool hasZero = false;
        for (int64_t i = 0, size = labels.size(); i < size; ++i) hasZero = hasZero || labels.at(i) == 0;
        if (hasZero)
            requireIntegersIn(key, 0, 1, "it also holds 0. A hinge loss takes labels of -1 and 1, or of 0 and 1");
    }

    /// Returns the name of the objective's array of sample weights, or an empty string if it has none.
    std::string weightKeyFor(const Objective& objective) {
        for (const std::string& key : {objective.output + '_' + kSampleWeight, std::string(kSampleWeight)}) {
            const bool isTaken = isInput(key) || std::ranges::count(model_->outputs, key, &NamedTensor::name) > 0;
            if (arrays_.contains(key) && !isTaken) return keyFor("sample weights", key, "");
        }
        return "";
    }

    void checkWeights(const std::string& key, const Objective& objective) const {
        const Array& weights = arrays_.at(key);
        std::vector<std::string> allowed;
        Shape leading;
        bool fits = false;
        for (const int64_t size : sampleShape(objective.loss, outputShape(objective))) {
            leading.push_back(size);
            allowed.push_back(describeBatched(leading));
            fits = fits || squeezedSample(leading) == squeezedSample(weights.shape);
        }
        if (!fits)
            refuse("'{}' is {}, but the sample weights of '{}' must be {}.", key, describe(weights.shape),
                   objective.output, joined(allowed, " or "));
        for (int64_t i = 0, size = weights.size(); i < size; ++i) {
            if (!std::isfinite(static_cast<float>(weights.at(i))))
                refuse("'{}' holds {:g} at row {}, but sample weights must be finite in float32.", key, weights.at(i),
                       i / (size / weights.rows()));
        }
    }

    /// Returns the array, by move if this is its last use.
    Array take(const std::string& key) {
        if (--uses_[key] > 0) return arrays_.at(key);
        return std::move(arrays_.at(key));
    }

    Arrays arrays_;
    std::vector<std::string>& unused_;
    const Graph& graph_;
    const LoweredModel* model_;
    LoweredModel sized_;
    std::map<std::string, int> uses_;
    Batch batch_;
};

}  // namespace

Batch bindArrays(Arrays arrays, std::vector<std::string>& unused, const Graph& graph, const LoweredModel& model,
                 const std::vector<Objective>& objectives) {
    return ArrayBinder(std::move(arrays), unused, graph, model).bind(objectives);
}

int64_t inputWidth(const LoweredModel& model) {
    const Shape sample = model.inputs.size() == 1 ? model.declaredSampleShape(model.inputs.front()) : Shape{};
    return sample.empty() || sample.back() == kDynamicSize ? 0 : sample.back();
}

int64_t outputWidth(const LoweredModel& model, const Objective& objective) {
    const auto output = std::ranges::find(model.outputs, objective.output, &NamedTensor::name);
    const Shape shape = model.program.shape(output->tensor);
    return shape.size() > 1 ? shape.back() : 1;
}

Array classTargets(Array indices, const std::vector<std::string>& classes, const LoweredModel& model,
                   const Objective& objective) {
    const int64_t width = outputWidth(model, objective), count = std::ssize(classes);
    if (!objective.loss.isClassification())
        refuse("its targets are classes, but the loss on '{}' is for a regression. Use SparseCategoricalCrossentropy.",
               objective.output);
    const bool isBinary = !objective.loss.isCategorical() && width == 1 && count == 2;
    if (width < count && !isBinary)
        refuse("it has {} classes, but the output '{}' has {}. Give it {}.", count, objective.output,
               counted(width, "unit"), count);
    if (objective.loss.isSparse() || isBinary) return indices;
    std::vector<uint8_t> oneHot(indices.size() * width);
    for (int64_t row = 0; row < indices.size(); ++row) oneHot[row * width + static_cast<int64_t>(indices.at(row))] = 1;
    return {{indices.size(), width}, std::move(oneHot)};
}

}  // namespace mantissa
