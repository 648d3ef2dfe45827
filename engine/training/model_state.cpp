#include "engine/training/model_state.h"

#include "engine/ops/upload_download.h"

namespace mantissa {

void ModelState::assign(const std::string& name, const TensorType& type, const Array& values,
                        const RoundingRule& storageRounding) {
    Entry entry{type, backend_.allocate(type.bytes())};
    if (storageRounding == RoundingRule{} || !type.isReal()) {
        upload(values, type, *entry.buffer);
    } else {
        std::vector<double> rounded(values.size());
        for (int64_t i = 0; i < std::ssize(rounded); ++i)
            rounded[i] = roundTo(values.at(i), type.format, storageRounding);
        upload({values.shape, std::move(rounded)}, type, *entry.buffer);
    }
    entries_[name] = std::move(entry);
}

std::byte* ModelState::bind(const std::string& name, const TensorType& type, const RoundingRule& storageRounding) {
    auto found = entries_.find(name);
    if (found == entries_.end()) found = entries_.emplace(name, Entry{type, backend_.allocate(type.bytes())}).first;
    // The rounding spec belongs to a plan, and does not affect what is stored.
    found->second.type.roundingSpec = type.roundingSpec;
    if (found->second.type != type) assign(name, type, read(name), storageRounding);
    return found->second.buffer->address();
}

std::byte* ModelState::bindRows(const std::string& name, TensorType type) {
    const auto found = entries_.find(name);
    const int64_t rows = found == entries_.end() ? 0 : found->second.type.shape[0];
    if (rows > 0 && rows < type.shape[0]) {
        Array grown = read(name);
        grown.shape = type.shape;
        std::visit([&](auto& values) { values.resize(type.size()); }, grown.values);
        assign(name, type, grown);
    }
    type.shape[0] = std::max(type.shape[0], rows);
    return bind(name, type);
}

void ModelState::eraseEndingIn(std::string_view suffix) {
    std::erase_if(entries_, [&](const auto& entry) { return entry.first.ends_with(suffix); });
}

Array ModelState::read(const std::string& name) const {
    const Entry& entry = entries_.at(name);
    return download(entry.type, *entry.buffer);
}

void ModelState::copyFrom(const ModelState& other, const std::string& name) {
    std::vector<std::byte> bytes(type(name).bytes());
    other.entries_.at(name).buffer->read(0, bytes);
    entries_.at(name).buffer->write(0, bytes);
}

std::map<std::string, Shape> ModelState::shapes() const {
    std::map<std::string, Shape> all;
    for (const auto& [name, entry] : entries_) all[name] = entry.type.shape;
    return all;
}

Weights ModelState::readAll() const {
    Weights all;
    for (const auto& entry : entries_) all[entry.first] = read(entry.first);
    return all;
}

void ModelState::restore(const Weights& saved) {
    entries_.clear();
    for (const auto& [name, array] : saved) assign(name, backend_.stored({array.shape, kFloat64}), array);
}

}  // namespace mantissa
