#pragma once

#include <set>

#include "engine/model/value.h"

namespace mantissa {

/// An object as Keras serialises it.
Value kerasObject(const char* module, const Configured& object);

/// Builds the config of a Functional model, call by call. Tensors are the values that stand for them in arguments.
class FunctionalConfig {
public:
    /// `wanted`, or that with a number, which nothing else will then be called.
    std::string reserveName(const std::string& wanted);
    bool isTaken(const std::string& name) const { return names_.contains(name); }

    Value input(const std::string& name, Config config);
    /// A later call under the same name is of the same layer. Returns the first output.
    Value callLayer(const std::string& name, Configured layer, const Value::List& arguments, const Config& named = {});
    /// One of keras.ops, by the name of its class. Without a name, it gets one.
    Value callOperation(Configured operation, const Value::List& arguments, std::string name = {});

    static Value outputOf(const Value& tensor, size_t output, const Value& shape, const std::string& dtype);

    /// Only what the outputs depend on is in it.
    Config finish(const std::string& name, const Value::List& outputs) const;

    /// The names and classes of the layers in the order that Keras will give them. Weights and slots are stored by it.
    std::vector<std::pair<std::string, std::string>> layersOf(const Value::List& outputs) const;

private:
    struct Entry {
        const char* module;
        Configured object;
        Value::List calls{};
    };

    Value call(const std::string& name, const Entry& entry, const Value::List& arguments, const Config& named);
    std::vector<std::string> order(const Value::List& outputs) const;

    std::set<std::string> names_;
    std::map<std::string, Entry> entries_;
    std::vector<std::string> inputs_;
};

}  // namespace mantissa
