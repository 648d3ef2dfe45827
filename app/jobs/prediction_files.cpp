#include "app/jobs/prediction_files.h"

#include <QTemporaryFile>
#include <algorithm>
#include <charconv>
#include <cmath>
#include <deque>
#include <numeric>

#include "engine/io/array_files.h"
#include "engine/io/zip_archive.h"
#include "engine/runs/exports/json_fields.h"

namespace mantissa {
namespace {

constexpr int64_t kMostTableColumns = 16'384;  // As many as a spreadsheet has.

/// One output as an .npy file that grows. It lies beside the archive, since the temporary folder may be in memory.
class GrowingArray {
public:
    GrowingArray(const Path& archive, const NamedArray& first)
        : archive_(archive),
          name_(first.name),
          shape_(withBatch(0, withoutBatch(first.array.shape))),
          file_(QFile::decodeName((std::filesystem::absolute(archive).parent_path() / ".mantissa-XXXXXX").c_str())) {
        std::visit([&]<class Values>(const Values&) { type_ = Values(); }, first.array.values);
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
    Array::Values type_;
    QTemporaryFile file_;
};

/// As few digits as give the same number back.
template <class Number>
std::string shortestDigits(Number value) {
    std::array<char, 32> digits{};
    if (std::isnan(static_cast<double>(value))) return "nan";
    return {digits.data(), std::to_chars(digits.data(), digits.data() + digits.size(), value).ptr};
}

/// The columns of one output.
class OutputColumns {
public:
    OutputColumns(const Project& project, const NamedArray& output)
        : width_(output.array.size() / output.array.rows()) {
        const DataSpec& data = project.data;
        const auto term = std::ranges::find(project.training.losses, output.name, &OutputLoss::output);
        if (term != project.training.losses.end()) whyRefused([&] { loss_ = lossFunction(term->loss); });
        const bool isOnly = project.graph.outputs.size() == 1,
                   isTarget = isOnly || (term != project.training.losses.end() && project.training.losses.size() == 1);
        if (isTarget && data.task != DataTask::Reconstruction)
            classes_ = data.tablePreprocessing ? data.tablePreprocessing->classes : data.classes;
        const bool isYesOrNo = width_ == 1 && loss_.isBinary();
        choosesClass_ = output.array.shape.size() <= 2 &&
                        (loss_.isCategorical() || isYesOrNo || (loss_.isClassification() && !classes_.empty()));
        label_ = isTarget && data.tablePreprocessing && !data.tablePreprocessing->target.empty()
                     ? data.tablePreprocessing->target
                 : isOnly && choosesClass_ ? "class"
                                           : output.name;
        prefix_ = isOnly ? "" : output.name + '_';
    }

    void addHeadings(std::vector<std::string>& cells) const {
        if (choosesClass_ || width_ == 1) cells.push_back(csvCell("predicted_" + label_));
        for (int64_t i = 0; i < width_ && (choosesClass_ || width_ > 1); ++i) {
            cells.push_back(csvCell(choosesClass_
                                        ? fmt::format("probability_{}{}", prefix_, classAt(width_ == 1 ? 1 : i))
                                        : fmt::format("predicted_{}_{}", label_, i)));
        }
    }

    void addCells(const Array& output, int64_t row, std::vector<std::string>& cells) const {
        if (!choosesClass_) {
            std::visit(
                [&](const auto& values) {
                    for (const auto value : std::span(values).subspan(row * width_, width_))
                        cells.push_back(shortestDigits(value));
                },
                output.values);
            return;
        }
        const std::vector<double> chances = probabilitiesIn(output, row);
        const bool isKnown = std::ranges::all_of(chances, [](double chance) { return std::isfinite(chance); });
        const std::string name =
            classAt(width_ == 1 ? (chances[0] > 0.5 ? 1 : 0) : std::ranges::max_element(chances) - chances.begin());
        const bool isNegativeNumber =
            name.starts_with('-') && name.find_first_not_of("0123456789.", 1) == std::string::npos;
        cells.push_back(!isKnown ? "" : isNegativeNumber ? name : csvCell(name));
        for (const double chance : chances) cells.push_back(shortestDigits(static_cast<float>(chance)));
    }

    int64_t width() const { return width_; }

private:
    std::string classAt(int64_t place) const {
        return place < std::ssize(classes_) ? classes_[place] : std::to_string(place);
    }

    /// Logits go through the sigmoid or softmax that the loss would apply.
    std::vector<double> probabilitiesIn(const Array& output, int64_t row) const {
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
    bool choosesClass_;
    std::string label_, prefix_;
};

}  // namespace

void writePredictionArrays(const OutputFile& file, const MakePredictions& make) {
    std::deque<GrowingArray> arrays;
    make([&](const Value::List&, const std::vector<NamedArray>& outputs) {
        for (size_t i = 0; i < outputs.size(); ++i)
            (i < arrays.size() ? arrays[i] : arrays.emplace_back(file.path(), outputs[i])).append(outputs[i].array);
    });
    std::vector<ZipEntry> entries(arrays.size());
    std::ranges::transform(arrays, entries.begin(), &GrowingArray::finish);
    file.writeWith([&](const Path& draft) { saveZip(draft, entries, kPredictionsComment); });
}

void writePredictionTable(const OutputFile& file, const Project& project, const std::string& nameKind,
                          const MakePredictions& make) {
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
                if (columns.emplace_back(project, output).width() + std::ssize(headings) > kMostTableColumns)
                    refuse("{}: a table would be past the limit of {} columns. Name an .npz file.",
                           file.path().string(), kMostTableColumns);
                columns.back().addHeadings(headings);
            }
            writeLine(headings);
        };
        make([&](const Value::List& names, const std::vector<NamedArray>& outputs) {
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
