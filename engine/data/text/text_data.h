#pragma once

#include "engine/data/made_source.h"
#include "engine/data/text/text_coder.h"
#include "engine/project/project.h"

namespace mantissa {

/// Text, ready for one model.
struct TextData {
    Graph graph;  // Grown to fit.
    Vocabulary vocabulary;
    MadeRows training{};
    MadeRows validation{};
    /// Whether each row goes on where the one before it ends, for stateful layers.
    bool continued = false;
    std::vector<std::string> notices{};
};

/// Under the project's vocabulary if it has one and is trained, or else the text's own. Without objectives, the rows
/// have no targets. Throws an InputError that names the file.
TextData loadText(const Project& project, const std::vector<Objective>& objectives);

}  // namespace mantissa
