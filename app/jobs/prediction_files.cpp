#include "app/jobs/prediction_files.h"

#include <QTemporaryFile>
#include <algorithm>
#include <charconv>
#include <cmath>
#include <deque>
#include <numeric>

#include "engine/diagnostics/findings.h"
#include "engine/io/array_files.h"
#include "engine/io/zip_archive.h"
#include "engine/runs/exports/csv_cell.h"

namespace mantissa {
namespace {

constexpr int64_t kMaxTableColumns = 16'384;  // The number of columns in a spreadsheet.

/// Appends one output's rows to a temporary .npy file. The file is beside the archive, since the system's temporary
/// folder may be in memory.
class NpyStreamWriter {
public:
    NpyStreamWriter(const Path& archive, const NamedArray& first)
        : archive_(archive),
          name_(first.name),
          shape_(withBatch(0, withoutBatch(first.array.shape))),
          file_(QFile::decodeName((std::filesystem::absolute(archive).parent_path() / ".mantissa-XXXXXX").c_str())) {
        visitValues([&]<class Values>(const Values&) { type_ = Values(); }, first.array.values);
        require(file_.open());
        write(npyHeader(shape_, type_));
    }

    void append(const Array& rows) {
        if (withoutBatch(rows.shape) != withoutBatch(shape_))
            refuse("the output '{}' is {} for one set of rows and {} for another. Name a file with one set.", name_,
                   describeBatched(shape_), describeBatched(rows.shape));
        shape_[0] += rows.rows();
        write(rawBytesOf(rows));
    }

    ZipEntry finish() {
        require(file_.seek(0));
        write(npyHeader(shape_, type_));
        require(file_.flush());
        return {name_ + ".npy", {}, QFile::encodeName(file_.fileName()).toStdString()};
    }

private:
    void require(bool holds) const {
        if (!holds) refuse("{}: cannot write it: {}.", archive_.string(), file_.errorString().toStdString());
    }
    void write(std::string_view bytes) {
        require(file_.write(bytes.data(), static_cast<qint64>(bytes.size())) == std::ssize(bytes));
    }

    Path archive_;
    std::string name_;
    Shape shape_;
    Array::Values type_;  // An empty vector, which only gives the element type.
    QTemporaryFile file_;
};

/// Returns the shortest decimal text that parses back to the same number.
template <class Number>
std::string shortestDigits(Number value) {
    std::array<char, 32> digits{};
    if (std::isnan(static_cast<double>(value))) return "nan";
    return {digits.data(), std::to_chars(digits.data(), digits.data() + digits.size(), value).ptr};
}

/// Formats one output as table columns: a class and its probabilities for a classifier, and otherwise the raw values.
class OutputColumns {
public:
    OutputColumns(const Project& project, const NamedArray& output)
        : width_(output.array.size() / output.array.rows()) {
        const DataSpec& data = project.data;
        const auto term = std::ranges::find(project.training.losses, output.name, &OutputLoss::output);
        if (term != project.training.losses.end()) whyRefused([&] { loss_ = lossFunction(term->loss); });
        const bool isOnlyOutput = project.graph.outputs.size() == 1,
                   isTarget =
                       isOnlyOutput || (term != project.training.losses.end() && project.training.losses.size() == 1);
        if (isTarget && data.task != DataTask::Reconstruction)
            classes_ = data.tablePreprocessing ? data.tablePreprocessing->classes : data.classes;
        const bool isBinary = width_ == 1 && loss_.isBinary();
        isClassifier_ = output.array.shape.size() <= 2 &&
                        (loss_.isCategorical() || isBinary || (loss_.isClassification() && !classes_.empty()));
        label_ = isTarget && data.tablePreprocessing && !data.tablePreprocessing->target.empty()
                     ? data.tablePreprocessing->target
                 : isOnlyOutput && isClassifier_ ? "class"
                                                 : output.name;
        prefix_ = isOnlyOutput ? "" : output.name + '_';
    }

    void addHeadings(std::vector<std::string>& cells) const {
        if (isClassifier_ || width_ == 1) cells.push_back(csvCell("predicted_" + label_));
        for (int64_t i = 0; i < width_ && (isClassifier_ || width_ > 1); ++i) {
            cells.push_back(csvCell(isClassifier_
                                        ? fmt::format("{}_{}{}", loss_.takesMargins() ? "score" : "probability",
                                                      prefix_, classAt(width_ == 1 ? 1 : i))
                                        : fmt::format("predicted_{}_{}", label_, i)));
        }
    }

    void addCells(const Array& output, int64_t row, std::vector<std::string>& cells) const {
        if (!isClassifier_) {
            visitValues(
                [&](const auto& values) {
                    for (const auto value : std::span(values).subspan(row * width_, width_))
                        cells.push_back(shortestDigits(value));
                },
                output.values);
            return;
        }
        const std::vector<double> probabilities = rowProbabilities(output, row);
        const bool isFinite =
            std::ranges::all_of(probabilities, [](double probability) { return std::isfinite(probability); });
        const std::string name = classAt(likeliestClass(probabilities));
        const bool isNegativeNumber =
            name.starts_with('-') && name.find_first_not_of("0123456789.", 1) == std::string::npos;
        cells.push_back(!isFinite ? "" : isNegativeNumber ? name : csvCell(name));
        for (const double probability : probabilities) cells.push_back(shortestDigits(static_cast<float>(probability)));
    }

    std::string describeFirstRow(const Array& output) const {
        constexpr int64_t kMaxValuesShown = 6;
        const std::vector<double> values = rowProbabilities(output, 0);
        if (!std::ranges::all_of(values, [](double value) { return std::isfinite(value); })) return "not finite";
        if (isClassifier_) {
            const int64_t chosen = likeliestClass(values);
            const double probability = width_ > 1 ? values[chosen] : chosen == 1 ? values[0] : 1 - values[0];
            return classAt(chosen) + (loss_.takesMargins() ? "" : " (" + describePercent(probability) + ')');
        }
        std::vector<std::string> parts(std::min(width_, kMaxValuesShown));
        for (int64_t i = 0; i < std::ssize(parts); ++i) parts[i] = describeQuantity(output.at(i));
        return joined(parts, "; ") + (width_ > kMaxValuesShown ? " …" : "");
    }

    int64_t width() const { return width_; }

private:
    int64_t likeliestClass(const std::vector<double>& probabilities) const {
        if (width_ == 1) return probabilities[0] > (loss_.takesMargins() ? 0 : 0.5) ? 1 : 0;
        return std::ranges::max_element(probabilities) - probabilities.begin();
    }

    std::string classAt(int64_t index) const {
        return index < std::ssize(classes_) ? classes_[index] : std::to_string(index);
    }

    /// Returns one row's probabilities. Logits go through the sigmoid or softmax that the loss would apply.
    std::vector<double> rowProbabilities(const Array& output, int64_t row) const {
        std::vector<double> values(width_);
        for (int64_t i = 0; i < width_; ++i) values[i] = output.at(row * width_ + i);
        if (!loss_.fromLogits) return values;
        if (!loss_.isCategorical()) {
            for (double& value : values) value = 1 / (1 + std::exp(-value));
            return values;
        }
        const double largest = std::ranges::max(values);
        for (double& value : values) value = std::exp(value - largest);
        const double sum = std::accumulate(values.begin(), values.end(), 0.0);
        for (double& value : values) value /= sum;
        return values;
    }

    int64_t width_;
    LossFunction loss_;
    std::vector<std::string> classes_;
    bool isClassifier_;
    std::string label_, prefix_;
};

}  // namespace

std::string describeAnswer(const Project& project, const std::vector<NamedArray>& outputs) {
    std::vector<std::string> parts;
    parts.reserve(outputs.size());
    for (const NamedArray& output : outputs)
        parts.push_back((outputs.size() > 1 ? output.name + ": " : "") +
                        OutputColumns(project, output).describeFirstRow(output.array));
    return joined(parts, ". ");
}

void writePredictionArrays(const OutputFile& file, const PredictionLoop& predictAll) {
    std::deque<NpyStreamWriter> arrays;
    predictAll([&](const Value::List&, const std::vector<NamedArray>& outputs) {
        for (size_t i = 0; i < outputs.size(); ++i)
            (i < arrays.size() ? arrays[i] : arrays.emplace_back(file.path(), outputs[i])).append(outputs[i].array);
    });
    std::vector<ZipEntry> entries(arrays.size());
    std::ranges::transform(arrays, entries.begin(), &NpyStreamWriter::finish);
    file.writeWith([&](const Path& temporary) { saveZip(temporary, entries, kPredictionsComment); });
}

void writePredictionTable(const OutputFile& file, const Project& project, const std::string& nameKind,
                          const PredictionLoop& predictAll) {
    file.stream([&](const WriteBytes& write) {
        const char separator = separatorFor(file.path());
        const auto writeLine = [&](const std::vector<std::string>& cells) {
            std::string line;
            for (const std::string& cell : cells) (line += cell) += separator;
            line.back() = '\n';
            write(line);
        };
        std::vector<OutputColumns> columns;
        const auto begin = [&](const std::vector<NamedArray>& outputs) {
            std::vector<std::string> headings{nameKind};
            for (const NamedArray& output : outputs) {
                if (columns.emplace_back(project, output).width() + std::ssize(headings) > kMaxTableColumns)
                    refuse("{}: a table would be past the limit of {} columns. Name an .npz file.",
                           file.path().string(), kMaxTableColumns);
                columns.back().addHeadings(headings);
            }
            writeLine(headings);
        };
        predictAll([&](const Value::List& names, const std::vector<NamedArray>& outputs) {
            if (columns.empty()) begin(outputs);
            for (int64_t row = 0; row < std::ssize(names); ++row) {
                std::vector<std::string> cells{csvCell(names[row])};
                for (size_t i = 0; i < outputs.size(); ++i) {
                    if (outputs[i].array.size() != columns[i].width() * std::ssize(names))
                        refuse("the output '{}' has another size for another set of rows. Name a file with one set.",
                               outputs[i].name);
                    columns[i].addCells(outputs[i].array, row, cells);
                }
                writeLine(cells);
            }
        });
    });
}

}  // namespace mantissa
