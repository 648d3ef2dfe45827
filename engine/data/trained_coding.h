#pragma once

// Keeps a model's way of turning data into numbers with it, whatever data it is given next.

#include "engine/data/dataset.h"

namespace mantissa {

/// `spec`, with the columns, classes or vocabulary that opening it has settled.
DataSpec withCoding(DataSpec spec, const OpenedData& opened);

/// For a project that has no coding: works it out from the project's own table, text or images. Throws InputError.
void recoverCoding(Project& project, const Cancelled& cancelled = {});

/// `source`, with the coding of `own`, and with those of its settings that hold for such a source. Throws InputError.
DataSpec withSource(const DataSpec& own, const DataSpec& source);

/// Gives the project other data. A project with weights keeps the coding that they were trained with, and gets a note
/// if that cannot be found. Throws InputError.
void replaceData(Project& project, const DataSpec& source);

}  // namespace mantissa
