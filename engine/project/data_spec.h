#pragma once

#include <optional>

#include "engine/support/names.h"
#include "engine/support/path.h"

namespace mantissa {

/// What a model is to make of its data. Reconstruction takes the input itself for the target.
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
inline constexpr int64_t kMaxSentence = 1000;  // In characters.
inline constexpr size_t kMaxAlphabet = 16'384;

enum class DecimalMark { Auto, Point, Comma };

inline constexpr Names<DecimalMark, 3> kDecimalMarks{
    "decimal mark", {{{DecimalMark::Auto, "auto"}, {DecimalMark::Point, "point"}, {DecimalMark::Comma, "comma"}}}};

enum class Generator { Spirals, WideRange, Dates, Shapes };

inline constexpr Names<Generator, 4> kGenerators{"generated set",
                                                 {{{Generator::Spirals, "spirals"},
                                                   {Generator::WideRange, "wide-range"},
                                                   {Generator::Dates, "dates"},
                                                   {Generator::Shapes, "shapes"}}}};

struct FeatureCoding {
    std::string name;
    /// For a column of text, in order. Each has an input of its own.
    std::optional<std::vector<std::string>> categories{};
    double mean = 0;
    double deviation = 1;
    DecimalMark decimal = DecimalMark::Auto;  // That of the training table, if it showed one.

    bool operator==(const FeatureCoding&) const = default;
};

/// How a table's cells become numbers.
struct TableCoding {
    std::vector<FeatureCoding> features{};
    std::string target{};  // Empty for none.
    std::vector<std::string> classes{};
    DecimalMark targetDecimal = DecimalMark::Auto;

    bool operator==(const TableCoding&) const = default;
};

/// How text becomes numbers. A character's id is its place in its alphabet. Where a model masks its padding, the
/// alphabet starts with U+0000, which pads; else a space does.
struct Vocabulary {
    /// Of the sentences to translate. Empty for next-character prediction.
    std::u32string source{};
    std::u32string target{};
    /// The steps that each side is padded to.
    int64_t sourceLength = 0;
    int64_t targetLength = 0;

    bool operator==(const Vocabulary&) const = default;
};

/// Where a project's rows come from, and what is done with them.
struct DataSpec {
    Path path{};
    Path validationPath{};
    /// The share of rows that is held out in place of any other validation data.
    double validationSplit = 0;
    std::optional<Generator> generator{};  // In place of a path.

    /// A table's column, or an array's name. Empty to let the data decide.
    std::string target{};
    std::optional<std::vector<std::string>> features{};
    DataTask task = DataTask::Auto;
    bool standardize = false;  // A table's columns of numbers.
    DecimalMark decimal = DecimalMark::Auto;
    /// What the project's weights were trained with. Any later table is encoded by it.
    std::optional<TableCoding> coding{};

    /// The steps in each row of a forecast or of plain text. 0 leaves it to the model.
    int64_t window = 0;
    int64_t horizon = 1;   // How many values are forecast.
    int64_t pairs = 0;     // The first so many sentence pairs are read. 0 reads all.
    bool padLeft = false;  // The sentences to translate.
    /// What the project's weights were trained with.
    std::optional<Vocabulary> vocabulary{};

    /// The sub-folders of images that the project's weights were trained on, in the order of the model's outputs.
    std::vector<std::string> classes{};

    /// A path, or "generated:NAME". Throws InputError.
    static DataSpec at(const std::string& source);
    /// The reverse.
    std::string source() const;
    bool empty() const { return path.empty() && !generator; }

    /// Whether it says how trained weights want a table, a text or a folder of images turned into numbers.
    bool hasCoding() const { return coding || vocabulary || !classes.empty(); }
    /// Takes that from `trained`, with the settings that change its meaning.
    void takeCodingOf(const DataSpec& trained);

    bool operator==(const DataSpec&) const = default;
};

}  // namespace mantissa
