#pragma once

// Writes predictions as they are made, so that they are never all in memory. Each function throws InputError.

#include "engine/io/output_file.h"
#include "engine/project/project.h"

namespace mantissa {

/// Receives the names of one batch's rows, and the model's outputs for them.
using PredictionSink = std::function<void(const Value::List& names, const std::vector<NamedArray>& outputs)>;
/// Runs inference, and passes each batch to the sink.
using PredictionLoop = std::function<void(const PredictionSink&)>;

/// Writes an .npz file with an array for each output.
void writePredictionArrays(const OutputFile& file, const PredictionLoop& predictAll);

/// Writes a table with a row for each prediction. The first column, headed `nameKind`, has the row's name. Then come
/// the predicted class and each class's probability, or else the output's values.
void writePredictionTable(const OutputFile& file, const Project& project, const std::string& nameKind,
                          const PredictionLoop& predictAll);

/// Returns the first row's answer in words: a class with its probability, or else the first few values.
std::string describeAnswer(const Project& project, const std::vector<NamedArray>& outputs);

}  // namespace mantissa
