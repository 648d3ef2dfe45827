#pragma once

// What tests/language_models/record.py has recorded.

#include "engine/io/disk.h"
#include "engine/io/json.h"

namespace mantissa::testing {

inline Path languageModelFixture(const std::string& name) {
    return Path(MANTISSA_SOURCE_DIR) / "tests/fixtures/language_models" / name;
}

inline Value recordedJson(const std::string& name) {
    return parseJson(readAll(streamFile(languageModelFixture(name)), kMaxJsonBytes));
}

/// Copies the project "gpt2" or "t5" with its side files, and returns the copy's path.
inline Path copyLanguageModel(const std::string& name, const Path& folder) {
    std::filesystem::create_directories(folder);
    for (const char* const suffix : {".mantissa", ".weights.npz", ".data.npz", ".tokenizer.json"})
        std::filesystem::copy(languageModelFixture(name + suffix), folder);
    return folder / (name + ".mantissa");
}

}  // namespace mantissa::testing
