#include "engine/io/keras/conversion_notes.h"

#include "engine/support/error.h"

namespace mantissa {

std::vector<std::string> describeNotes(const ConversionNotes& notes) {
    std::vector<std::string> sentences;
    sentences.reserve(notes.size());
    for (const auto& [note, layers] : notes)
        sentences.push_back(layers.empty() ? note : fmt::format("{} This concerns {}.", note, shortList(layers)));
    return sentences;
}

}  // namespace mantissa
