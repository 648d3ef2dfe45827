#include "engine/data/survey.h"

#include <algorithm>

#include "engine/data/images/image_folder.h"
#include "engine/data/tables/forecast.h"
#include "engine/data/tables/table_data.h"
#include "engine/data/text/text_coder.h"
#include "engine/io/array_files.h"
#include "engine/io/file_formats.h"
#include "engine/io/unicode.h"
#include "engine/model/fields.h"
#include "engine/numerics/random.h"
#include "engine/training/batches.h"

namespace mantissa {
namespace {

using Role = ColumnSurvey::Role;

constexpr int64_t kRowsShown = 100, kColumnsShown = 64, kPicturesShown = 60, kPointsShown = 1500;

/// Returns the sample's shape as [height, width, channels], or an empty shape if it does not look like an image.
Shape asImage(Shape sample) {
    constexpr int64_t kSmallestSide = 8;
    if (sample.size() == 2 && sample[0] == sample[1]) sample.push_back(1);
    const bool fits =
        sample.size() == 3 && std::min(sample[0], sample[1]) >= kSmallestSide && sample[2] <= 4 && sample[2] != 2;
    return fits ? sample : Shape{};
}

bool isOneHot(const Array& y, const ValueRange& range) {
    if (y.shape.size() != 2 || y.shape[1] < 2 || !range.whole || range.lowest != 0 || range.highest != 1) return false;
    for (int64_t row = 0; row < y.rows(); ++row) {
        double marks = 0;
        for (int64_t i = 0; i < y.shape[1]; ++i) marks += y.at(row * y.shape[1] + i);
        if (marks != 1) return false;
    }
    return true;
}

void surveyTargets(DataSurvey& survey, const Array& y) {
    constexpr double kFewClasses = 20, kMostClasses = 100'000;
    const ValueRange& range = survey.targets = rangeOf(y);
    survey.target = withoutBatch(y.shape);
    if (survey.task == DataTask::Regression || survey.task == DataTask::Forecast || !survey.classes.empty()) return;
    const bool oneHot = isOneHot(y, range);
    const bool numbered = y.size() == y.rows() && range.whole && range.notFinite == 0 && range.lowest >= 0 &&
                          range.highest < kMostClasses;
    // Targets are probably classes if they are small integers that many rows share.
    const bool likely = numbered && range.highest >= 1 &&
                        (range.highest < kFewClasses ||
                         (range.lowest <= 1 && range.highest < std::min(1000.0, static_cast<double>(y.rows()) / 10)));
    if (survey.task == DataTask::Auto) survey.task = oneHot || likely ? DataTask::Classification : DataTask::Regression;
    if (survey.task == DataTask::Regression) return;
    if (!oneHot && !numbered)
        refuse("{}: its targets run from {}, but classes must be numbered from 0. Use regression.",
               survey.spec.source(), describe(range));
    if (!oneHot) survey.target = {};
    while (std::ssize(survey.classes) < (oneHot ? y.shape[1] : std::llround(range.highest) + 1))
        survey.classes.push_back(std::to_string(survey.classes.size()));
}

std::string describeTarget(const Array& y, int64_t row) {
    const int64_t width = y.size() / y.rows();
    std::vector<std::string> values;
    for (int64_t i = 0; i < std::min<int64_t>(width, 12); ++i)
        values.push_back(fmt::format("{:g}", y.at(row * width + i)));
    return joined(values, " ") + (width > 12 ? " …" : "");
}

/// Fills in the preview: the scatter plot's points, and the images or cells.
void glanceAt(DataSurvey& survey, const Array& x, const Array* y) {
    const int64_t width = x.size() / x.rows();
    // Take a random row from each block of rows, since a fixed stride could always hit the same class.
    const int64_t stretch = 1 + (x.rows() - 1) / kPointsShown;
    const bool arePoints = width == 2 && y != nullptr && y->size() == y->rows();
    for (int64_t first = 0; arePoints && first + stretch <= x.rows(); first += stretch) {
        const int64_t row = first + RandomKey().bits32(first) % stretch;
        survey.points.push_back({x.at(2 * row), x.at(2 * row + 1), y->at(row)});
    }
    if (!survey.cells.empty()) return;
    if (const Shape image = asImage(survey.sample); !image.empty()) {
        survey.pictures = sliceRows({x.rows(), {{"x", x}}}, 0, kPicturesShown).inputs.at("x");
        survey.pictures.shape = withBatch(survey.pictures.rows(), survey.sample = image);
        for (int64_t row = 0; row < survey.pictures.rows(); ++row)
            survey.captions.push_back(y == nullptr ? "" : describeTarget(*y, row));
        return;
    }
    for (int64_t row = -1; row < std::min(x.rows(), kRowsShown); ++row) {
        std::vector<std::string>& cells = survey.cells.emplace_back();
        if (y != nullptr) cells.push_back(row < 0 ? "y" : describeTarget(*y, row));
        for (int64_t i = 0; i < std::min(width, kColumnsShown); ++i)
            cells.push_back(row < 0 ? fmt::format("x[{}]", i) : fmt::format("{:g}", x.at(row * width + i)));
    }
}

void surveyRows(DataSurvey& survey, const DataFiles& files) {
    const Array& x = files.rows.at("x");
    if (x.rows() == 0 || x.size() == 0) refuse("{}: it has no rows.", survey.spec.source());
    survey.trainingRows = x.rows();
    survey.validationRows = files.heldOut.contains("x") ? files.heldOut.at("x").rows() : 0;
    survey.sample = x.shape.size() > 1 ? withoutBatch(x.shape) : Shape{1};
    survey.inputs = rangeOf(x);
    for (int64_t i = 0; survey.sample.size() == 1 && survey.sample[0] <= kColumnsShown && i < survey.sample[0]; ++i)
        survey.features.push_back(rangeOf(x, i, survey.sample[0]));
    survey.classes = files.classes;
    if (!files.rows.contains("y") && survey.task == DataTask::Auto)
        survey.spec.task = survey.task = DataTask::Reconstruction;
    if (survey.task == DataTask::Reconstruction) return glanceAt(survey, x, nullptr);
    if (!files.rows.contains("y"))
        refuse("{}: it has no targets, so its task can only be reconstruction.", survey.spec.source());
    const Array& y = files.rows.at("y");
    if (y.rows() != x.rows()) refuse("{}: it has {} inputs but {} targets.", survey.spec.source(), x.rows(), y.rows());
    surveyTargets(survey, y);
    glanceAt(survey, x, &y);
}

std::string describeColumn(const Column& column) {
    if (!column.fault.empty()) return column.fault;
    if (!column.isText) return "numbers, " + describe(rangeOf({{std::ssize(column.values)}, column.values}));
    return fmt::format("{}{}{}", column.categories.size(),
                       column.categories.size() == 1 ? " category: " : " categories: ", someOf(column.categories));
}

void surveyTable(DataSurvey& survey) {
    DataSpec& spec = survey.spec;
    const Table table = within(spec.source(), [&] { return Table(spec.path, columnsNeededFor(spec)); });
    const std::vector<Column> columns = readColumns(table, spec.decimal, spec.coding);
    for (const Column& column : columns)
        survey.columns.push_back(
            {column.name, describeColumn(column), Role::Unused, column.missing, !column.fault.empty()});
    survey.cells.push_back(table.names());
    for (size_t row = 0; row < std::min<size_t>(table.rows(), kRowsShown); ++row) {
        std::vector<std::string>& cells = survey.cells.emplace_back();
        for (size_t i = 0; i < columns.size(); ++i) cells.emplace_back(table.cell(row, i));
    }
    const ColumnRoles roles = within(spec.source(), [&] { return rolesOf(columns, spec); });
    for (const size_t feature : roles.features) survey.columns[feature].role = Role::Feature;
    if (roles.target) survey.columns[*roles.target].role = Role::Target;
    survey.task = roles.task;
    const DataFiles files = encodeTable(spec, table, columns);
    if (roles.target) spec.target = table.names()[*roles.target];
    survey.notices = files.notices;
    surveyRows(survey, files);
    if (survey.task != DataTask::Forecast) return;
    survey.sample = withBatch(spec.window > 0 ? spec.window : kUsualForecastWindow, survey.sample);
    survey.target = {spec.horizon};
    survey.points.clear();
}

void surveyText(DataSurvey& survey) {
    constexpr size_t kLongestLineShown = 160;
    const Corpus corpus = readCorpus(survey.spec);
    survey.spec.task = survey.task = corpus.task;
    survey.notices = corpus.notices;
    survey.trainingRows = corpus.training.size();
    survey.validationRows = corpus.validation.size();
    const TextEnds unmasked{.history = CharacterInput{"", false, false, kOpenSize, 0}};
    survey.vocabulary = within(survey.spec.source(), [&] { return vocabularyOf(corpus, survey.spec, unmasked); });

    survey.cells = {corpus.task == DataTask::Translation ? std::vector<std::string>{"sentence", "translation"}
                                                         : std::vector<std::string>{"text"}};
    for (const auto& [source, target] : corpus.training.pairs) {
        if (std::ssize(survey.cells) <= kRowsShown) survey.cells.push_back({utf8(source), utf8(target)});
    }
    for (std::u32string_view rest = corpus.training.prose; !rest.empty() && std::ssize(survey.cells) <= kRowsShown;) {
        const std::u32string_view piece = rest.substr(0, kLongestLineShown), line = piece.substr(0, piece.find(U'\n'));
        survey.cells.push_back({utf8(line)});
        rest.remove_prefix(std::min(line.size() + 1, piece.size()));
    }
}

/// Lists the arrays of an .npz file. If their names are not the customary ones, the largest is taken as the input, and
/// the smallest with as many rows as the target.
void surveyArchive(DataSurvey& survey) {
    DataSpec& spec = survey.spec;
    std::map<std::string, Shape> shapes;
    for (const std::string& name : npzArrayNames(spec.path)) {
        try {
            shapes[name] =
                loadNpz(spec.path, [&](const std::string& other) { return other == name; }).at(0).array.shape;
            survey.columns.push_back({name, describe(shapes[name])});
        } catch (const InputError& error) {
            survey.columns.push_back({name, error.what(), Role::Unused, 0, true});
        }
    }
    std::erase_if(shapes, [](const auto& entry) { return entry.second.empty(); });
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
    for (ColumnSurvey& column : survey.columns)
        column.role = column.name == input ? Role::Feature : column.name == target ? Role::Target : Role::Unused;
}

void markValidationArrays(DataSurvey& survey, const DataFiles& files) {
    const bool hasVal =
        std::ranges::any_of(survey.columns, [](const ColumnSurvey& column) { return sameName(column.name, "xval"); });
    for (ColumnSurvey& column : survey.columns) {
        for (const auto& [name, array] : files.heldOut) {
            if (column.role == Role::Unused && sameName(column.name, name + (hasVal ? "val" : "test")))
                column.role = Role::Validation;
        }
    }
}

void surveyArrays(DataSurvey& survey) {
    const DataSpec given = survey.spec;
    if (hasExtensionOf(FileKind::Npz, given.path)) surveyArchive(survey);
    if (survey.spec != given) {
        survey.notices.push_back(fmt::format(
            "The input is taken to be the array '{}'{}.", survey.spec.features ? survey.spec.features->front() : "x",
            survey.spec.target.empty() ? "" : ", and the target '" + survey.spec.target + '\''));
    }
    const DataFiles files = loadDataFiles(survey.spec, {});
    surveyRows(survey, files);
    if (given.validationSplit == 0 && given.validationPath.empty()) markValidationArrays(survey, files);
    if (given.validationSplit > 0) {
        const int64_t rows = survey.trainingRows;
        survey.trainingRows = rowsKept(rows, given.validationSplit);
        survey.validationRows = rows - survey.trainingRows;
    } else if (!given.validationPath.empty()) {
        const DataFiles other = loadDataFiles({.path = given.validationPath, .features = survey.spec.features}, {});
        survey.validationRows = other.rows.contains("x") ? other.rows.at("x").rows() : 0;
    }
}

void surveyImages(DataSurvey& survey, const Cancelled& cancelled) {
    const ImageFolder folder = listImages(survey.spec, cancelled);
    if (survey.task == DataTask::Auto)
        survey.task = folder.classes.size() > 1 ? DataTask::Classification : DataTask::Reconstruction;
    if (survey.task == DataTask::Reconstruction) survey.spec.task = survey.task;
    if (survey.task == DataTask::Regression || survey.task == DataTask::Forecast ||
        (survey.task == DataTask::Classification && folder.classes.size() < 2))
        refuse("{}: images are for classification, with a sub-folder for each class, or for reconstruction.",
               survey.spec.source());
    survey.notices = folder.notices;
    survey.classes = folder.classes;
    survey.trainingRows = std::ssize(folder.training);
    survey.validationRows = std::ssize(folder.validation);
    constexpr int64_t kSideThatTrainsQuickly = 64;
    const ImageHeader usual = usualSize(folder.training).shrunkToFit(kSideThatTrainsQuickly);
    survey.sample = {usual.height, usual.width, 3};

    std::vector<float> pixels;
    for (int64_t i = 0, shown = std::min(survey.trainingRows, kPicturesShown); i < shown; ++i) {
        const ImageEntry& entry = folder.training[i * survey.trainingRows / shown];
        try {
            std::visit([&](const auto& values) { pixels.insert(pixels.end(), values.begin(), values.end()); },
                       readImage(entry.path, survey.sample).values);
            survey.captions.push_back(folder.classes.empty() ? entry.path.filename().string()
                                                             : folder.classes[entry.label]);
        } catch (const InputError& error) {
            survey.notices.push_back(describeLeftOut(entry.path, error.what()));
        }
    }
    survey.pictures = {withBatch(std::ssize(survey.captions), survey.sample), pixels};
    survey.inputs = rangeOf(survey.pictures);
    bool grey = true;
    for (size_t i = 0; i < pixels.size(); i += 3)
        grey = grey && pixels[i] == pixels[i + 1] && pixels[i] == pixels[i + 2];
    if (grey) survey.sample[2] = 1;
}

}  // namespace

DataSurvey surveyData(const DataSpec& spec, const Cancelled& cancelled) {
    DataSurvey survey{.spec = spec, .kind = kindOf(spec), .task = spec.task};
    try {
        switch (survey.kind) {
            case DataKind::Table: surveyTable(survey); break;
            case DataKind::ArrayFiles: surveyArrays(survey); break;
            case DataKind::Text: surveyText(survey); break;
            case DataKind::Images: surveyImages(survey, cancelled);
        }
    } catch (const InputError& error) {
        survey.problem = error.what();
    }
    if (survey.task == DataTask::Reconstruction) {
        survey.target = survey.sample;
        survey.targets = survey.inputs;
    }
    return survey;
}

}  // namespace mantissa
