#include "engine/training/model_state.h"

#include "engine/ops/open_file.h"
#include "engine/ops/operations.h"
#include "engine/ops/upload_download.h"
#include "engine/support/error.h"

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

std::optional<Format> ModelState::map(const std::string& name, const Array& values) {
    static const std::map<ElementType, Format> formats{
        {ElementType::Float32, kFloat32}, {ElementType::Float16, kFloat16}, {ElementType::Bfloat16, kBfloat16}};
    const auto* const elements = std::get_if<FileElements>(&values.values);
    if (elements == nullptr || !formats.contains(elements->type)) return std::nullopt;
    const TensorType type = backend_.stored({values.shape, formats.at(elements->type)});
    std::unique_ptr<Buffer> buffer = type.bytes() == elements->bytes() ? backend_.map(*elements) : nullptr;
    if (!buffer) return std::nullopt;
    entries_[name] = {type, std::move(buffer)};
    return type.format;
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
        visitValues([&](auto& values) { values.resize(type.size()); }, grown.values);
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

bool ModelState::isFinite(const std::string& name) const {
    const Entry& entry = entries_.at(name);
    if (!entry.type.isReal() || entry.type.size() == 0) return true;
    const TensorType scalar = TensorType::hostScalars(1);
    const std::unique_ptr<Buffer> amax = backend_.allocate(scalar.bytes());
    const Executable measure = backend_.compile({entry.type, scalar}, std::array{Operation(Amax{0, 1})});
    measure(std::array{entry.buffer->address(), amax->address()});
    return std::isfinite(download(scalar, *amax).at(0));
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
    std::vector<std::string> names;
    names.reserve(entries_.size());
    for (const auto& entry : entries_) names.push_back(entry.first);
    return readEach(names);
}

Weights ModelState::readEach(const std::vector<std::string>& names) const {
    size_t bytes = 0;
    for (const std::string& name : names) bytes += type(name).bytes();
    // What the disk cannot take stays in memory, which may still have room.
    std::shared_ptr<OpenFile> file;
    if (bytes > kMaxBytesInMemory) whyRefused([&] { file = std::make_shared<OpenFile>(); });
    Weights all;
    for (const std::string& name : names) {
        Array& array = all[name] = read(name);
        if (file && type(name).isReal() && whyRefused([&] { array.values = appendTo(file, array.values); }))
            file.reset();
    }
    return all;
}

void ModelState::restore(const Weights& saved) {
    entries_.clear();
    for (const auto& [name, array] : saved)
        assign(name,
               backend_.stored({array.shape, heldTypeOf(array.values) == ElementType::Float32 ? kFloat32 : kFloat64}),
               array);
}

}  // namespace mantissa
