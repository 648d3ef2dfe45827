#pragma once

#include <set>

#include "engine/model/config_value.h"

namespace mantissa {

/// Returns the object as keras.saving.serialize_keras_object() writes it.
Value kerasObject(const char* module, const ClassConfig& object);

/// Builds the config of a Functional model, call by call. Each tensor is a serialised KerasTensor (see kerasTensor()).
class FunctionalConfig {
public:
    /// Reserves and returns a unique name: `wanted`, with a number appended if it is taken.
    std::string reserveName(const std::string& wanted);
    bool isTaken(const std::string& name) const { return names_.contains(name); }

    Value input(const std::string& name, Config config);
    /// Adds a call of a layer, and returns its first output. Calls with the same name share one layer.
    Value callLayer(const std::string& name, ClassConfig layer, const Value::List& arguments,
                    const Config& keywords = {});
    /// Adds a keras.ops call, given the name of the operation's class. An empty `name` is replaced by a generated one.
    Value callOperation(ClassConfig operation, const Value::List& arguments, std::string name = {},
                        const Config& keywords = {});
    /// Converts a tensor, or a constant array, to the dtype.
    Value cast(const Value& tensor, const std::string& dtype);

    /// Returns the tensor that comes `output` places later among the outputs of the same call, with this shape and
    /// dtype.
    static Value outputOf(const Value& tensor, size_t output, const Value& shape, const std::string& dtype);

    /// Returns the model's config, with only the layers that the outputs depend on.
    Config finish(const std::string& name, const Value::List& outputs) const;

    /// Returns the names and classes of the layers in the order of Keras's model.layers, by which weights and optimizer
    /// slots are stored.
    std::vector<std::pair<std::string, std::string>> layersOf(const Value::List& outputs) const;

private:
    struct Entry {
        const char* module;
        ClassConfig object;
        Value::List calls{};
    };

    Value call(const std::string& name, const Entry& entry, const Value::List& arguments, const Config& keywords);
    std::vector<std::string> order(const Value::List& outputs) const;

    std::set<std::string> names_;
    std::map<std::string, Entry> entries_;
    std::vector<std::string> inputs_;
};

}  // namespace mantissa
