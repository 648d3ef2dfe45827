#pragma once

// Writes predictions as they are made, so that their number costs no memory. Each function throws InputError.

#include "engine/io/output_file.h"
#include "engine/project/project.h"

namespace mantissa {

/// The outputs for some rows, and those rows' names.
using UsePredictions = std::function<void(const Value::List& names, const std::vector<NamedArray>& outputs)>;
using MakePredictions = std::function<void(const UsePredictions&)>;

/// An .npz file with an array for each output.
void writePredictionArrays(const OutputFile& file, const MakePredictions& make);

/// A row for each answer: its name under `nameKind`, and then a class with each class's probability, or the values.
void writePredictionTable(const OutputFile& file, const Project& project, const std::string& nameKind,
                          const MakePredictions& make);

}  // namespace mantissa
