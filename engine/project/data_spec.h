#pragma once

#include <optional>

#include "engine/support/enum_names.h"
#include "engine/support/path.h"

namespace mantissa {

/// The learning task that a data set is used for. Reconstruction takes the input itself for the target.
enum class DataTask { Auto, Classification, Regression, Reconstruction, Forecast, Translation, NextCharacter };

inline constexpr Names<DataTask, 7> kDataTasks{"task",
                                               {{{DataTask::Auto, "auto"},
                                                 {DataTask::Classification, "classification"},
                                                 {DataTask::Regression, "regression"},
                                                 {DataTask::Reconstruction, "reconstruction"},
                                                 {DataTask::Forecast, "forecast"},
                                                 {DataTask::Translation, "translation"},
                                                 {DataTask::NextCharacter, "next-character"}}}};

inline bool isForText(DataTask task) {
    return task == DataTask::Translation || task == DataTask::NextCharacter;
}

inline constexpr int64_t kMaxWindow = 100'000;
inline constexpr int64_t kMaxSentenceLength = 1000;  // In characters.
inline constexpr size_t kMaxVocabularySize = 16'384;

/// The decimal separator of a table's numbers.
enum class DecimalMark { Auto, Point, Comma };

inline constexpr Names<DecimalMark, 3> kDecimalMarks{
    "decimal mark", {{{DecimalMark::Auto, "auto"}, {DecimalMark::Point, "point"}, {DecimalMark::Comma, "comma"}}}};

/// The built-in synthetic data sets.
enum class Generator { Spirals, WideRange, Dates, Shapes };

inline constexpr Names<Generator, 4> kGenerators{"generated set",
                                                 {{{Generator::Spirals, "spirals"},
                                                   {Generator::WideRange, "wide-range"},
                                                   {Generator::Dates, "dates"},
                                                   {Generator::Shapes, "shapes"}}}};

/// The fitted preprocessing of one column: one-hot categories, or the statistics that standardise it.
struct FeaturePreprocessing {
    std::string name;
    /// The categories of a text column, in order. Each becomes one one-hot input.
    std::optional<std::vector<std::string>> categories{};
    double mean = 0;
    double deviation = 1;
    DecimalMark decimal = DecimalMark::Auto;  // The training table's mark, if it was clear.

    bool operator==(const FeaturePreprocessing&) const = default;
};

/// The fitted preprocessing of a table: how its cells become numbers.
struct TablePreprocessing {
    std::vector<FeaturePreprocessing> features{};
    std::string target{};  // Empty for none.
    std::vector<std::string> classes{};
    DecimalMark targetDecimal = DecimalMark::Auto;

    bool operator==(const TablePreprocessing&) const = default;
};

/// The mean and standard deviation of each value in a preprocessed row. A one-hot value has the mean 0 and the
/// deviation 1, and so passes unchanged.
struct ColumnStatistics {
    std::vector<double> means, deviations;
};

ColumnStatistics columnStatistics(const TablePreprocessing& preprocessing);

/// The fitted preprocessing of text. A character's id is its index in its alphabet. If the model masks its padding, the
/// alphabet starts with U+0000, which is the padding character; otherwise a space is.
struct Vocabulary {
    /// The alphabet of the sentences to translate. Empty for next-character prediction.
    std::u32string source{};
    std::u32string target{};
    /// The lengths that source and target sentences are padded to.
    int64_t sourceLength = 0;
    int64_t targetLength = 0;

    bool operator==(const Vocabulary&) const = default;
};

/// Where a project's rows come from, and what is done with them.
struct DataSpec {
    Path path{};
    Path validationPath{};
    /// The fraction of rows that is held out, in place of any other validation data.
    double validationSplit = 0;
    std::optional<Generator> generator{};  // Set for synthetic data, which has no path.

    /// The target: a table's column, or an array's name. Empty to infer it from the data.
    std::string target{};
    std::optional<std::vector<std::string>> features{};
    DataTask task = DataTask::Auto;
    bool standardize = false;  // Whether a table's numeric columns are standardised.
    DecimalMark decimal = DecimalMark::Auto;
    /// The table preprocessing that the project's weights were trained with. It is applied to any later table.
    std::optional<TablePreprocessing> tablePreprocessing{};

    /// The steps in each row of a forecast or of plain text. 0 leaves it to the model.
    int64_t window = 0;
    int64_t horizon = 1;   // How many values are forecast.
    int64_t pairs = 0;     // How many sentence pairs are read, from the first. 0 reads all.
    bool padLeft = false;  // Whether the sentences to translate are padded at the start.
    /// The vocabulary that the project's weights were trained with.
    std::optional<Vocabulary> vocabulary{};

    /// The sub-folders of images that the project's weights were trained on, in the order of the model's outputs.
    std::vector<std::string> classes{};

    /// The table's column, or the array, that holds sample weights. If it is empty, only arrays that are named as
    /// sample weights are.
    std::string sampleWeight{};

    /// Returns the spec for a path, or for "generated:NAME". Throws InputError.
    static DataSpec at(const std::string& source);
    /// Returns the path or "generated:NAME", as at() reads it.
    std::string source() const;
    bool empty() const { return path.empty() && !generator; }

    /// Whether the spec carries fitted preprocessing, for a table, a text or a folder of images.
    bool hasPreprocessing() const { return tablePreprocessing || vocabulary || !classes.empty(); }
    /// Copies the fitted preprocessing from `trained`, with the settings that change its meaning.
    void copyPreprocessingFrom(const DataSpec& trained);

    bool operator==(const DataSpec&) const = default;
};

}  // namespace mantissa
