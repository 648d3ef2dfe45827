#include "engine/data/data_summary.h"

#include <algorithm>

#include "engine/data/images/image_folder.h"
#include "engine/data/tables/forecast_windows.h"
#include "engine/data/tables/table_loader.h"
#include "engine/data/text/text_vectorizer.h"
#include "engine/io/array_files.h"
#include "engine/io/file_formats.h"
#include "engine/io/unicode.h"
#include "engine/model/config_schema.h"
#include "engine/numerics/random.h"
#include "engine/training/batches.h"

namespace mantissa {
namespace {

using Role = ColumnSummary::Role;

constexpr int64_t kRowsShown = 100, kColumnsShown = 64, kImagesShown = 60, kPointsShown = 1500;

/// Returns the sample's shape as [height, width, channels], or an empty shape if it does not look like an image.
Shape asImage(Shape sample) {
    constexpr int64_t kMinSide = 8;
    if (sample.size() == 2 && sample[0] == sample[1]) sample.push_back(1);
    const bool fits =
        sample.size() == 3 && std::min(sample[0], sample[1]) >= kMinSide && sample[2] <= 4 && sample[2] != 2;
    return fits ? sample : Shape{};
}

bool isOneHot(const Array& y, const ValueRange& range) {
    if (y.shape.size() != 2 || y.shape[1] < 2 || !range.allIntegers || range.lowest != 0 || range.highest != 1)
        return false;
    for (int64_t row = 0; row < y.rows(); ++row) {
        double ones = 0;
        for (int64_t i = 0; i < y.shape[1]; ++i) ones += y.at(row * y.shape[1] + i);
        if (ones != 1) return false;
    }
    return true;
}

void summarizeTargets(DataSummary& summary, const Array& y) {
    constexpr double kFewClasses = 20, kMaxClasses = 100'000;
    const ValueRange& range = summary.targets = rangeOf(y);
    summary.target = withoutBatch(y.shape);
    if (summary.task == DataTask::Regression || summary.task == DataTask::Forecast || !summary.classes.empty()) return;
    const bool oneHot = isOneHot(y, range);
    const bool numbered = y.size() == y.rows() && range.allIntegers && range.notFinite == 0 && range.lowest >= 0 &&
                          range.highest < kMaxClasses;
    // Targets are probably classes if they are small integers that many rows share.
    const bool likely = numbered && range.highest >= 1 &&
                        (range.highest < kFewClasses ||
                         (range.lowest <= 1 && range.highest < std::min(1000.0, static_cast<double>(y.rows()) / 10)));
    if (summary.task == DataTask::Auto)
        summary.task = oneHot || likely ? DataTask::Classification : DataTask::Regression;
    if (summary.task == DataTask::Regression) return;
    if (!oneHot && !numbered)
        refuse("{}: its targets run from {}, but classes must be numbered from 0. Use regression.",
               summary.spec.source(), describe(range));
    if (!oneHot) summary.target = {};
    while (std::ssize(summary.classes) < (oneHot ? y.shape[1] : std::llround(range.highest) + 1))
        summary.classes.push_back(std::to_string(summary.classes.size()));
}

std::string describeTarget(const Array& y, int64_t row) {
    const int64_t width = y.size() / y.rows();
    std::vector<std::string> values;
    for (int64_t i = 0; i < std::min<int64_t>(width, 12); ++i)
        values.push_back(fmt::format("{:g}", y.at(row * width + i)));
    return joined(values, " ") + (width > 12 ? " …" : "");
}

/// Fills in the preview: the scatter plot's points, and the images or cells.
void fillPreview(DataSummary& summary, const Array& x, const Array* y) {
    const int64_t width = x.size() / x.rows();
    // Take a random row from each block of rows, since a fixed stride could always hit the same class.
    const int64_t blockRows = 1 + (x.rows() - 1) / kPointsShown;
    const bool arePoints = width == 2 && y != nullptr && y->size() == y->rows();
    for (int64_t first = 0; arePoints && first + blockRows <= x.rows(); first += blockRows) {
        const int64_t row = first + RandomKey().bits32(first) % blockRows;
        summary.points.push_back({x.at(2 * row), x.at(2 * row + 1), y->at(row)});
    }
    if (!summary.cells.empty()) return;
    if (const Shape image = asImage(summary.sample); !image.empty()) {
        summary.images = sliceRows({x.rows(), {{"x", x}}}, 0, kImagesShown).inputs.at("x");
        summary.images.shape = withBatch(summary.images.rows(), summary.sample = image);
        for (int64_t row = 0; row < summary.images.rows(); ++row)
            summary.captions.push_back(y == nullptr ? "" : describeTarget(*y, row));
        return;
    }
    for (int64_t row = -1; row < std::min(x.rows(), kRowsShown); ++row) {
        std::vector<std::string>& cells = summary.cells.emplace_back();
        if (y != nullptr) cells.push_back(row < 0 ? "y" : describeTarget(*y, row));
        for (int64_t i = 0; i < std::min(width, kColumnsShown); ++i)
            cells.push_back(row < 0 ? fmt::format("x[{}]", i) : fmt::format("{:g}", x.at(row * width + i)));
    }
}

void summarizeRows(DataSummary& summary, const LoadedArrays& files) {
    const Array& x = files.rows.at("x");
    if (x.rows() == 0 || x.size() == 0) refuse("{}: it has no rows.", summary.spec.source());
    summary.trainingRows = x.rows();
    summary.validationRows = files.heldOut.contains("x") ? files.heldOut.at("x").rows() : 0;
    summary.sample = x.shape.size() > 1 ? withoutBatch(x.shape) : Shape{1};
    summary.inputs = rangeOf(x);
    for (int64_t i = 0; summary.sample.size() == 1 && summary.sample[0] <= kColumnsShown && i < summary.sample[0]; ++i)
        summary.features.push_back(rangeOf(x, i, summary.sample[0]));
    if (files.rows.contains(kSampleWeight)) summary.sampleWeights = rangeOf(files.rows.at(kSampleWeight));
    summary.classes = files.classes;
    if (!files.rows.contains("y") && summary.task == DataTask::Auto)
        summary.spec.task = summary.task = DataTask::Reconstruction;
    if (summary.task == DataTask::Reconstruction) return fillPreview(summary, x, nullptr);
    if (!files.rows.contains("y"))
        refuse("{}: it has no targets, so its task can only be reconstruction.", summary.spec.source());
    const Array& y = files.rows.at("y");
    if (y.rows() != x.rows()) refuse("{}: it has {} inputs but {} targets.", summary.spec.source(), x.rows(), y.rows());
    summarizeTargets(summary, y);
    fillPreview(summary, x, &y);
}

std::string describeColumn(const Column& column) {
    if (!column.error.empty()) return column.error;
    if (!column.isText) return "numbers, " + describe(rangeOf({{std::ssize(column.values)}, column.values}));
    return fmt::format("{}{}{}", column.categories.size(),
                       column.categories.size() == 1 ? " category: " : " categories: ", shortList(column.categories));
}

void summarizeTable(DataSummary& summary) {
    DataSpec& spec = summary.spec;
    const Table table = within(spec.source(), [&] { return Table(spec.path, columnsNeededFor(spec)); });
    const std::vector<Column> columns = readColumns(table, spec.decimal, spec.tablePreprocessing);
    for (const Column& column : columns)
        summary.columns.push_back(
            {column.name, describeColumn(column), Role::Unused, column.missing, !column.error.empty()});
    summary.cells.push_back(table.names());
    for (size_t row = 0; row < std::min<size_t>(table.rows(), kRowsShown); ++row) {
        std::vector<std::string>& cells = summary.cells.emplace_back();
        for (size_t i = 0; i < columns.size(); ++i) cells.emplace_back(table.cell(row, i));
    }
    const ColumnRoles roles = within(spec.source(), [&] { return chooseColumnRoles(columns, spec); });
    if (!spec.sampleWeight.empty())
        summary.columns[ColumnIndex(columns).at(spec.sampleWeight)].role = Role::SampleWeights;
    for (const size_t feature : roles.features) summary.columns[feature].role = Role::Feature;
    if (roles.target) summary.columns[*roles.target].role = Role::Target;
    summary.task = roles.task;
    const LoadedArrays files = encodeTable(spec, table, columns);
    if (roles.target) spec.target = table.names()[*roles.target];
    summary.notices = files.notices;
    summarizeRows(summary, files);
    if (summary.task != DataTask::Forecast) return;
    summary.sample = withBatch(spec.window > 0 ? spec.window : kDefaultForecastWindow, summary.sample);
    summary.target = {spec.horizon};
    summary.points.clear();
}

void summarizeText(DataSummary& summary) {
    constexpr size_t kMaxLineShown = 160;
    const Corpus corpus = readCorpus(summary.spec);
    summary.spec.task = summary.task = corpus.task;
    summary.notices = corpus.notices;
    summary.trainingRows = corpus.training.size();
    summary.validationRows = corpus.validation.size();
    const TextSignature unmasked{.history = CharacterInput{"", false, false, kDynamicSize, 0}};
    summary.vocabulary = within(summary.spec.source(), [&] { return buildVocabulary(corpus, summary.spec, unmasked); });

    summary.cells = {corpus.task == DataTask::Translation ? std::vector<std::string>{"sentence", "translation"}
                                                          : std::vector<std::string>{"text"}};
    for (const auto& [source, target] : corpus.training.pairs) {
        if (std::ssize(summary.cells) <= kRowsShown) summary.cells.push_back({utf8(source), utf8(target)});
    }
    for (std::u32string_view rest = corpus.training.prose; !rest.empty() && std::ssize(summary.cells) <= kRowsShown;) {
        const std::u32string_view piece = rest.substr(0, kMaxLineShown), line = piece.substr(0, piece.find(U'\n'));
        summary.cells.push_back({utf8(line)});
        rest.remove_prefix(std::min(line.size() + 1, piece.size()));
    }
}

/// Lists the arrays of an .npz file. If their names are not the customary ones, the largest is taken as the input, and
/// the smallest with as many rows as the target.
void summarizeNpz(DataSummary& summary) {
    DataSpec& spec = summary.spec;
    std::map<std::string, Shape> shapes;
    for (const std::string& name : arrayNamesIn(spec.path)) {
        try {
            shapes[name] =
                loadArrayArchive(spec.path, [&](const std::string& other) { return other == name; }).at(0).array.shape;
            summary.columns.push_back({name, describe(shapes[name])});
        } catch (const InputError& error) {
            summary.columns.push_back({name, error.what(), Role::Unused, 0, true});
        }
    }
    const auto holdsWeights = [&](const std::string& name) {
        return name == spec.sampleWeight || namesSampleWeights(name);
    };
    std::erase_if(shapes, [&](const auto& entry) { return entry.second.empty() || holdsWeights(entry.first); });
    const auto sizeOf = [](const auto& entry) { return elementCount(entry.second); };
    const auto customary = [&](const std::string& letter) {
        const auto found = std::ranges::find_if(shapes, [&](const auto& entry) {
            return sameName(entry.first, letter) || sameName(entry.first, letter + "train");
        });
        return found == shapes.end() ? "" : found->first;
    };
    std::string input = spec.features && !spec.features->empty() ? spec.features->front() : customary("x");
    if (input.empty()) {
        shapes.erase(spec.target);
        if (shapes.empty()) refuse("{}: it has no array of numbers to be the input.", spec.source());
        spec.features = {input = std::ranges::max_element(shapes, {}, sizeOf)->first};
    }
    std::string target = spec.target.empty() ? customary("y") : spec.target;
    if (target.empty() && shapes.contains(input) && spec.task != DataTask::Reconstruction) {
        const std::map<std::string, Shape> all = shapes;
        std::erase_if(shapes, [&input, rows = shapes[input][0]](const auto& entry) {
            return entry.first == input || entry.second[0] != rows;
        });
        if (!shapes.empty()) spec.target = target = std::ranges::min_element(shapes, {}, sizeOf)->first;
        for (const auto& [name, shape] : all) {
            if (shapes.empty() && all.size() == 2 && name != input)
                refuse(
                    "{}: '{}' has {} rows, but '{}' has {}, so it cannot be the target. Mend it, or set the task to "
                    "reconstruction.",
                    spec.source(), input, all.at(input)[0], name, shape[0]);
        }
    }
    for (ColumnSummary& column : summary.columns) {
        column.role = column.name == input ? Role::Feature : column.name == target ? Role::Target : Role::Unused;
        if (column.role == Role::Unused && holdsWeights(column.name)) column.role = Role::SampleWeights;
    }
}

void markValidationArrays(DataSummary& summary, const LoadedArrays& files) {
    const bool hasVal =
        std::ranges::any_of(summary.columns, [](const ColumnSummary& column) { return sameName(column.name, "xval"); });
    for (ColumnSummary& column : summary.columns) {
        for (const auto& [name, array] : files.heldOut) {
            if (column.role == Role::Unused && sameName(column.name, name + (hasVal ? "val" : "test")))
                column.role = Role::Validation;
        }
    }
}

void summarizeArrays(DataSummary& summary) {
    const DataSpec given = summary.spec;
    if (namesArrayArchive(given.path)) summarizeNpz(summary);
    if (summary.spec != given) {
        summary.notices.push_back(fmt::format(
            "The input is taken to be the array '{}'{}.", summary.spec.features ? summary.spec.features->front() : "x",
            summary.spec.target.empty() ? "" : ", and the target '" + summary.spec.target + '\''));
    }
    const LoadedArrays files = loadSourceArrays(summary.spec, {});
    summarizeRows(summary, files);
    if (given.validationSplit == 0 && given.validationPath.empty()) markValidationArrays(summary, files);
    if (given.validationSplit > 0) {
        const int64_t rows = summary.trainingRows;
        summary.trainingRows = trainingRowCount(rows, given.validationSplit);
        summary.validationRows = rows - summary.trainingRows;
    } else if (!given.validationPath.empty()) {
        const LoadedArrays other =
            loadSourceArrays({.path = given.validationPath, .features = summary.spec.features}, {});
        summary.validationRows = other.rows.contains("x") ? other.rows.at("x").rows() : 0;
    }
}

void summarizeImages(DataSummary& summary, const Cancelled& cancelled) {
    const ImageFolder folder = listImages(summary.spec, cancelled);
    if (summary.task == DataTask::Auto)
        summary.task = folder.classes.size() > 1 ? DataTask::Classification : DataTask::Reconstruction;
    if (summary.task == DataTask::Reconstruction) summary.spec.task = summary.task;
    if (summary.task == DataTask::Regression || summary.task == DataTask::Forecast ||
        (summary.task == DataTask::Classification && folder.classes.size() < 2))
        refuse("{}: images are for classification, with a sub-folder for each class, or for reconstruction.",
               summary.spec.source());
    summary.notices = folder.notices;
    summary.classes = folder.classes;
    summary.trainingRows = std::ssize(folder.training);
    summary.validationRows = std::ssize(folder.validation);
    constexpr int64_t kSideThatTrainsQuickly = 64;
    const ImageHeader typical = medianImageSize(folder.training).shrunkToFit(kSideThatTrainsQuickly);
    summary.sample = {typical.height, typical.width, 3};

    std::vector<float> pixels;
    for (int64_t i = 0, shown = std::min(summary.trainingRows, kImagesShown); i < shown; ++i) {
        const ImageEntry& entry = folder.training[i * summary.trainingRows / shown];
        try {
            visitValues([&](const auto& values) { pixels.insert(pixels.end(), values.begin(), values.end()); },
                        readImage(entry.path, summary.sample).values);
            summary.captions.push_back(folder.classes.empty() ? entry.path.filename().string()
                                                              : folder.classes[entry.label]);
        } catch (const InputError& error) {
            summary.notices.push_back(describeLeftOut(entry.path, error.what()));
        }
    }
    summary.images = {withBatch(std::ssize(summary.captions), summary.sample), pixels};
    summary.inputs = rangeOf(summary.images);
    bool grey = true;
    for (size_t i = 0; i < pixels.size(); i += 3)
        grey = grey && pixels[i] == pixels[i + 1] && pixels[i] == pixels[i + 2];
    if (grey) summary.sample[2] = 1;
}

}  // namespace

DataSummary summarizeData(const DataSpec& spec, const Cancelled& cancelled) {
    DataSummary summary{.spec = spec, .kind = dataKindOf(spec), .task = spec.task};
    try {
        switch (summary.kind) {
            case DataKind::Table: summarizeTable(summary); break;
            case DataKind::ArrayFiles: summarizeArrays(summary); break;
            case DataKind::Text: summarizeText(summary); break;
            case DataKind::Images: summarizeImages(summary, cancelled);
        }
    } catch (const InputError& error) {
        summary.problem = error.what();
    }
    if (summary.task == DataTask::Reconstruction) {
        summary.target = summary.sample;
        summary.targets = summary.inputs;
    }
    return summary;
}

std::optional<DataSummary> summarizeNamedInputs(const DataSpec& spec, const std::vector<std::string>& inputs) {
    if (inputs.empty() || !namesArrayArchive(spec.path)) return std::nullopt;
    DataSummary summary{.spec = spec, .task = spec.task, .namedInputs = inputs};
    std::vector<Array> shown;
    const auto error = whyRefused([&] {
        summary.cells.emplace_back();
        for (const std::string& name : arrayNamesIn(spec.path)) {
            Array array =
                loadArrayArchive(spec.path, [&](const std::string& other) { return other == name; }).at(0).array;
            const bool isInput = std::ranges::count(inputs, name) > 0 && array.rows() > 0;
            summary.columns.push_back({name, describe(array.shape) + ", " + describe(rangeOf(array)),
                                       isInput ? Role::Feature : Role::Unused});
            if (!isInput) continue;
            summary.trainingRows = array.rows();
            summary.cells.front().push_back(name);
            shown.push_back(sliceRows({array.rows(), {{name, std::move(array)}}}, 0, kRowsShown).inputs.at(name));
        }
        if (spec.validationSplit > 0) {
            const int64_t rows =
                std::exchange(summary.trainingRows, trainingRowCount(summary.trainingRows, spec.validationSplit));
            summary.validationRows = rows - summary.trainingRows;
        } else if (!spec.validationPath.empty()) {
            for (const NamedArray& each :
                 loadArrayArchive(spec.validationPath, [&](const std::string& name) { return name == inputs.front(); }))
                summary.validationRows = each.array.rows();
        }
    });
    if (shown.size() != inputs.size()) return std::nullopt;
    summary.problem = error.value_or("");
    for (int64_t row = 0; row < std::ranges::min_element(shown, {}, &Array::rows)->rows(); ++row) {
        std::vector<std::string>& cells = summary.cells.emplace_back();
        for (const Array& array : shown) cells.push_back(describeTarget(array, row));
    }
    return summary;
}

}  // namespace mantissa
