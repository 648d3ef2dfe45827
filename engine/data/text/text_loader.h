#pragma once

#include "engine/data/lazy_batch_source.h"
#include "engine/data/text/text_vectorizer.h"
#include "engine/project/project.h"

namespace mantissa {

/// A corpus as training and validation rows for one model.
struct TextData {
    Graph graph;  // The project's graph, resized for the vocabulary.
    Vocabulary vocabulary;
    LazyRows training{};
    LazyRows validation{};
    /// Whether each row starts where the previous one ends, as stateful RNNs need.
    bool stateful = false;
    std::vector<std::string> notices{};
};

/// Loads the project's text. A trained project keeps its vocabulary, and otherwise one is built from the text. Without
/// objectives, the rows have no targets. Throws an InputError that names the file.
TextData loadText(const Project& project, const std::vector<Objective>& objectives);

}  // namespace mantissa
