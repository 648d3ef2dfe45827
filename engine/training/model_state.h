#pragma once

#include "engine/ops/array.h"
#include "engine/ops/backend.h"

namespace mantissa {

/// The tensors that outlive plans: variables, and what the optimizer keeps for each, by name.
class ModelState {
public:
    explicit ModelState(Backend& backend) : backend_(backend) {}

    /// Rounds `values` to the format of `type`.
    void assign(const std::string& name, const TensorType& type, const Array& values,
                const RoundingRule& storageRounding = {});
    /// Where the tensor lies. One that is new starts at zero; one in another format is converted first.
    std::byte* bind(const std::string& name, const TensorType& type, const RoundingRule& storageRounding = {});
    /// The same for one that may have more rows than `type`, and gains rows of zeros if it has fewer.
    std::byte* bindRows(const std::string& name, TensorType type);

    const TensorType& type(const std::string& name) const { return entries_.at(name).type; }
    Array read(const std::string& name) const;
    bool contains(const std::string& name) const { return entries_.contains(name); }
    /// Overwrites a tensor, where it lies, with the one of that name and type in `other`.
    void copyFrom(const ModelState& other, const std::string& name);
    void erase(const std::string& name) { entries_.erase(name); }
    void eraseEndingIn(std::string_view suffix);

    Weights readAll() const;
    std::map<std::string, Shape> shapes() const;
    /// Replaces everything, exactly. Each tensor takes its format when it is next bound.
    void restore(const Weights& saved);

private:
    struct Entry {
        TensorType type;
        std::unique_ptr<Buffer> buffer;
    };

    Backend& backend_;
    std::map<std::string, Entry> entries_;
};

/// The memory that every plan on a back end works in, one plan at a time.
class Arena {
public:
    explicit Arena(Backend& backend) : backend_(backend), buffer_(backend.allocate(0)) {}

    Backend& backend() const { return backend_; }
    Buffer& buffer() const { return *buffer_; }
    /// Growing loses the contents.
    void reserve(size_t bytes);
    /// Gives the memory back, until it is next reserved.
    void release();

private:
    Backend& backend_;
    std::unique_ptr<Buffer> buffer_;
    size_t bytes_ = 0;
};

}  // namespace mantissa
