#pragma once

#include "engine/project/data_spec.h"

namespace mantissa {

inline constexpr size_t kMaxTextBytes = size_t{64} << 20U;

struct SentencePair {
    std::u32string source, target;
};

/// A part of some text data: sentence pairs, or plain text.
struct Passages {
    std::vector<SentencePair> pairs{};
    std::u32string prose{};

    int64_t size() const { return std::ssize(pairs) + std::ssize(prose); }
};

struct Corpus {
    DataTask task;  // Settled.
    Passages training{};
    Passages validation{};
    std::vector<std::string> notices{};
};

/// The spec's task if it is one for text, or else what the start of its file suggests. Auto for what is not text.
DataTask textTaskOf(const DataSpec& spec);

/// `source`, to be read as a project's `own` text is.
DataSpec withTextSettings(const DataSpec& source, const DataSpec& own);

/// A split holds out the end. Throws an InputError that names the file.
Corpus readCorpus(const DataSpec& spec);

}  // namespace mantissa
