#include "engine/data/array_binding.h"

#include <algorithm>
#include <cmath>

namespace mantissa {
namespace {

/// Binds one set of arrays, such as the training set, to a model.
class ArrayBinder {
public:
    ArrayBinder(Arrays arrays, std::vector<std::string>& unused, const Graph& graph, const LoweredModel& model)
        : arrays_(std::move(arrays)), unused_(unused), graph_(graph), model_(&model) {}

    Batch bind(const std::vector<Objective>& objectives) && {
        std::map<std::string, std::string> inputKeys, targetKeys;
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
            checkTarget(targetKeys[objective.output] =
                            keyFor("output", objective.output, objectives.size() == 1 && !isInput("y") ? "y" : ""),
                        objective);
        }
        for (const auto& [name, key] : inputKeys) batch_.inputs[name] = take(key);
        for (const auto& [name, key] : targetKeys) batch_.targets[name] = take(key);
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
        const auto squeezed = [](const Shape& shape) {
            Shape sample = withoutBatch(shape);
            std::erase(sample, 1);
            return sample;
        };
        const Shape& given = arrays_.at(key).shape;
        if (squeezed(given) == squeezed(wanted)) return;
        refuse("'{}' is {}, but {} needs {}.{}", key, describe(given), user, describeBatched(wanted), hint);
    }

    void requireIntegersIn(const std::string& key, double min, double max, const std::string& need) const {
        const Array& array = arrays_.at(key);
        for (int64_t i = 0, size = array.size(); i < size; ++i) {
            const double value = array.at(i);
            if (value >= min && value <= max && value == std::floor(value)) continue;
            refuse("'{}' holds {:g} at row {}, but {}.", key, value, i / (size / array.rows()), need);
        }
    }

    void checkTarget(const std::string& key, const Objective& objective) const {
        const auto output = std::ranges::find(model_->outputs, objective.output, &NamedTensor::name);
        const Shape shape = model_->program.shape(output->tensor);
        const char* const hint = objective.loss.isSparse() ? " For one-hot targets use CategoricalCrossentropy."
                                 : objective.loss.isCategorical()
                                     ? " For class numbers use SparseCategoricalCrossentropy."
                                     : "";
        requireShape(key, targetShape(objective.loss, shape), fmt::format("the loss on '{}'", objective.output), hint);
        if (!objective.loss.isSparse()) return;
        const int64_t last = shape.back() - 1;
        requireIntegersIn(key, 0, static_cast<double>(last),
                          fmt::format("the classes of '{}' are 0 to {}", objective.output, last));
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
