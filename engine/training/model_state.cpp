#include "engine/training/model_state.h"

#include "engine/ops/transfer.h"

namespace mantissa {

void ModelState::assign(const std::string& name, const TensorType& type, const Array& values) {
    Entry entry{type, backend_.allocate(type.bytes())};
    upload(values, type, *entry.buffer);
    entries_[name] = std::move(entry);
}

std::byte* ModelState::bind(const std::string& name, const TensorType& type) {
    auto found = entries_.find(name);
    if (found == entries_.end()) found = entries_.emplace(name, Entry{type, backend_.allocate(type.bytes())}).first;
    if (found->second.type != type) assign(name, type, read(name));
    return found->second.buffer->address();
}

Array ModelState::read(const std::string& name) const {
    const Entry& entry = entries_.at(name);
    return download(entry.type, *entry.buffer);
}

void Arena::reserve(size_t bytes) {
    if (bytes <= bytes_) return;
    buffer_ = backend_.allocate(bytes);
    bytes_ = bytes;
}

}  // namespace mantissa
