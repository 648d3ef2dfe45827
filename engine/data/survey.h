#pragma once

#include "engine/data/data_files.h"
#include "engine/diagnostics/value_range.h"

namespace mantissa {

/// A table's column, or an archive's array.
struct ColumnSurvey {
    enum class Role { Unused, Feature, Target, Validation };

    std::string name;
    std::string holds;  // In words.
    Role role = Role::Unused;
    int64_t missing = 0;
    bool faulty = false;
};

/// What some data is like, whatever the model.
struct DataSurvey {
    /// As it was given, but with any target or array that had to be guessed.
    DataSpec spec;
    DataKind kind = DataKind::ArrayFiles;
    /// Why it cannot be used. Only `columns` and `cells` mean anything then, and they may be empty.
    std::string problem{};
    std::vector<std::string> notices{};
    std::vector<ColumnSurvey> columns{};

    int64_t trainingRows = 0;
    int64_t validationRows = 0;
    DataTask task = DataTask::Auto;  // Settled.
    Shape sample{};
    ValueRange inputs{};
    std::vector<ValueRange> features{};  // Of each, where a sample is a short row.
    Shape target{};                      // Of one sample. For classes, that of their one-hot form, if they have it.
    ValueRange targets{};
    std::vector<std::string> classes{};
    /// Of text, for a model that masks nothing. Plain text has a row for each character.
    Vocabulary vocabulary{};

    /// A look at the first rows, under a row of headings; or at images [N, height, width, channels], with captions.
    std::vector<std::vector<std::string>> cells{};
    Array pictures{};
    std::vector<std::string> captions{};
    /// x, y and the target of some rows, where a sample is a point in a plane.
    std::vector<std::array<double, 3>> points{};

    bool holdsImages() const { return pictures.rows() > 0; }
};

/// Never throws InputError: see `problem`.
DataSurvey surveyData(const DataSpec& spec, const Cancelled& cancelled = {});

}  // namespace mantissa
