#pragma once

// Keeps a model's fitted preprocessing (column statistics, categories, class names or vocabulary) with it, whatever
// data it is given next. Project files and messages call this the data's "coding".

#include "engine/data/dataset.h"

namespace mantissa {

/// Returns `spec` with the preprocessing that was fitted when it was opened.
DataSpec withFittedPreprocessing(DataSpec spec, const OpenedData& opened);

/// If the project has no fitted preprocessing, fits it again on the project's own table, text or images. Throws
/// InputError.
void recoverPreprocessing(Project& project, const Cancelled& cancelled = {});

/// Returns `source` with the fitted preprocessing of `own`, and with those settings of `own` that apply to that kind of
/// data. Throws InputError.
DataSpec withNewDataSource(const DataSpec& own, const DataSpec& source);

/// Gives the project other data. A project with weights keeps the preprocessing that they were trained with, and gets a
/// note if that cannot be recovered. Throws InputError.
void replaceData(Project& project, const DataSpec& source);

}  // namespace mantissa
