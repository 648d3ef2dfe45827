#pragma once

// Reads text data: tab-separated sentence pairs for translation, or plain text for next-character prediction.

#include "engine/project/data_spec.h"

namespace mantissa {

inline constexpr size_t kMaxTextBytes = size_t{64} << 20U;

struct SentencePair {
    std::u32string source, target;
};

/// The training or validation part of a corpus: either sentence pairs or plain text.
struct CorpusPart {
    std::vector<SentencePair> pairs{};
    std::u32string prose{};

    int64_t size() const { return std::ssize(pairs) + std::ssize(prose); }
};

struct Corpus {
    DataTask task;  // Translation or NextCharacter.
    CorpusPart training{};
    CorpusPart validation{};
    std::vector<std::string> notices{};
};

/// Returns the spec's task if that is a text task, or else what the start of its file suggests. It is Auto if the data
/// is not text.
DataTask textTaskOf(const DataSpec& spec);

/// Returns the project's `own` spec with the files of `source`, so that they are read with the same text settings.
DataSpec withTextSettings(const DataSpec& source, const DataSpec& own);

/// Reads the text. A validation split holds out its end. Throws an InputError that names the file.
Corpus readCorpus(const DataSpec& spec);

}  // namespace mantissa
