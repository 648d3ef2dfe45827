#pragma once

#include "engine/ops/array.h"
#include "engine/ops/backend.h"

namespace mantissa {

/// The tensors that outlive plans, by name, like a state_dict: variables, optimizer slots and RNN states.
class ModelState {
public:
    explicit ModelState(Backend& backend) : backend_(backend) {}

    /// Rounds `values` to the format of `type`.
    void assign(const std::string& name, const TensorType& type, const Array& values,
                const RoundingRule& storageRounding = {});
    /// Makes the tensor the file's own pages, for a model that is not trained. Returns its format there, or nothing if
    /// the back end cannot read it in place.
    std::optional<Format> map(const std::string& name, const Array& values);
    /// Returns the tensor's address. A new tensor starts at zero, and one in another format is converted first.
    std::byte* bind(const std::string& name, const TensorType& type, const RoundingRule& storageRounding = {});
    /// Like bind(), for an RNN state. The tensor may have more rows than `type`, and gains rows of zeros if it has
    /// fewer.
    std::byte* bindRows(const std::string& name, TensorType type);

    const TensorType& type(const std::string& name) const { return entries_.at(name).type; }
    Array read(const std::string& name) const;
    /// Checks on the back end, without reading the tensor.
    bool isFinite(const std::string& name) const;
    bool contains(const std::string& name) const { return entries_.contains(name); }
    /// Overwrites a tensor in place with the one of the same name and type in `other`.
    void copyFrom(const ModelState& other, const std::string& name);
    void erase(const std::string& name) { entries_.erase(name); }
    void eraseEndingIn(std::string_view suffix);

    /// These two read one tensor at a time, and keep many large ones in a temporary file.
    Weights readAll() const;
    Weights readEach(const std::vector<std::string>& names) const;
    std::map<std::string, Shape> shapes() const;
    /// Replaces every tensor, without rounding. Each is converted to its format when it is next bound.
    void restore(const Weights& saved);

private:
    struct Entry {
        TensorType type;
        std::unique_ptr<Buffer> buffer;
    };

    Backend& backend_;
    std::map<std::string, Entry> entries_;
};

}  // namespace mantissa
