#include "engine/data/tables/table_loader.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

#include "engine/data/tables/column_guesses.h"
#include "engine/data/tables/time_order.h"
#include "engine/diagnostics/value_range.h"
#include "engine/model/config_schema.h"

namespace mantissa {
namespace {

std::vector<int64_t> rowsWithTarget(const Table& table, const Column* target, std::vector<std::string>& notices) {
    std::vector<int64_t> rows = table.rowIndices();
    if (target == nullptr) return rows;
    if (!target->error.empty()) throw InputError(target->error);
    const size_t without = std::erase_if(rows, [&](int64_t row) { return std::isnan(target->values[row]); });
    if (rows.empty()) refuse("no row has a target.");
    if (without > 0) notices.push_back(fmt::format("Left out for having no target: {}.", counted(without, "row")));
    return rows;
}

/// Splits the rows at random, except that a forecast is validated on the latest rows.
RowSplit splitRows(const Table& table, const std::vector<Column>& columns, const Column* target, const DataSpec& spec,
                   std::vector<std::string>& notices) {
    if (spec.task != DataTask::Forecast)
        return splitAtRandom(rowsWithTarget(table, target, notices), spec.validationSplit);
    std::vector<int64_t> rows = rowsInTimeOrder(table, columns, target->name, notices);
    // The series begins with its first value, and not with a row of units above that.
    rows.erase(rows.begin(), std::ranges::find_if(rows, [&](int64_t row) { return !std::isnan(target->values[row]); }));
    if (rows.empty()) refuse("no row has a target.");
    const auto firstHeld =
        spec.validationSplit > 0 ? rows.begin() + trainingRowCount(std::ssize(rows), spec.validationSplit) : rows.end();
    return {{rows.begin(), firstHeld}, {firstHeld, rows.end()}};
}

std::vector<std::string> findClasses(const Column& target, DataTask task, int64_t outputWidth) {
    if (task == DataTask::Forecast && target.isText)
        refuse("the target '{}' holds words, such as '{}', but a forecast is of numbers.", target.name,
               target.categories.back());
    if (task == DataTask::Regression && target.isText)
        refuse("the target '{}' holds words, such as '{}', so it needs classification.", target.name,
               target.categories.back());
    if (task != DataTask::Classification) return {};
    std::vector<double> values = distinctValues(target);
    if (values.size() > kMaxCategories)
        refuse("the target '{}' is past the limit of {} classes. Use regression.", target.name, kMaxCategories);
    if (values.size() == 1)
        refuse("the target '{}' is the same in every row, so there is nothing to learn.", target.name);
    const auto isOwnIndex = [&](double value) {
        return value >= 0 && value < static_cast<double>(outputWidth) && value == std::floor(value);
    };
    if (!target.isText && std::ranges::all_of(values, isOwnIndex)) {
        values.resize(outputWidth);
        std::iota(values.begin(), values.end(), 0);
    }
    std::vector<std::string> classes;
    classes.reserve(values.size());
    for (const double value : values) classes.push_back(classNameOf(target, value));
    return classes;
}

FeaturePreprocessing fitFeature(const Column& column, const std::vector<int64_t>& rows) {
    if (!column.error.empty()) throw InputError(column.error);
    if (column.isText) return {column.name, column.categories};
    std::vector<double> values;
    values.reserve(rows.size());
    for (const int64_t row : rows) values.push_back(column.values[row]);
    const ValueRange range = rangeOf({{std::ssize(rows)}, std::move(values)});
    return {column.name, std::nullopt, range.mean, range.deviation > 0 ? range.deviation : 1, column.decimal};
}

/// Returns each feature's preprocessing, reusing what is already fitted. If these are the features that the weights
/// were trained on, they keep the trained order.
std::vector<FeaturePreprocessing> fitFeatures(const std::vector<Column>& columns, const ColumnRoles& roles,
                                              const DataSpec& spec, const RowSplit& rows,
                                              std::vector<std::string>& notices) {
    std::vector<FeaturePreprocessing> trained = spec.tablePreprocessing.value_or(TablePreprocessing{}).features;
    const ColumnIndex index(columns);
    std::map<size_t, const FeaturePreprocessing*> known;
    for (const FeaturePreprocessing& feature : trained) {
        if (const std::optional<size_t> column = index.find(feature.name)) known[*column] = &feature;
    }
    const auto isKnown = [&](size_t column) { return known.contains(column); };
    if (trained.size() == roles.features.size() && std::ranges::all_of(roles.features, isKnown)) return trained;
    if (spec.tablePreprocessing) notices.emplace_back("These are not the features that the weights were trained on.");
    std::vector<FeaturePreprocessing> features;
    features.reserve(roles.features.size());
    for (const size_t column : roles.features)
        features.push_back(isKnown(column) ? *known.at(column) : fitFeature(columns[column], rows.training));
    return features;
}

Arrays encodeRows(const TableEncoder& encoder, const std::vector<int64_t>& rows, bool withTargets) {
    Arrays arrays;
    if (!rows.empty()) arrays["x"] = encoder.inputs(rows);
    if (!rows.empty() && withTargets) arrays["y"] = encoder.targets(rows);
    return arrays;
}

/// Adds the column that the spec names as the rows' sample weights, if it names one.
void addSampleWeights(Arrays& arrays, const DataSpec& spec, const Table& table, const std::vector<Column>& columns,
                      const std::vector<int64_t>& rows) {
    if (spec.sampleWeight.empty() || rows.empty()) return;
    const Column& column = columns[ColumnIndex(columns).at(spec.sampleWeight)];
    if (!column.error.empty()) throw InputError(column.error);
    if (column.isText)
        refuse("the sample weights '{}' hold words, such as '{}'.", column.name, column.categories.back());
    std::vector<double> weights;
    for (const int64_t row : rows) {
        if (!std::isfinite(weights.emplace_back(column.values[row])))
            refuse("line {} has no sample weight in '{}'.", table.line(row), column.name);
    }
    arrays[kSampleWeight] = {{std::ssize(rows)}, std::move(weights)};
}

Arrays encodeValidationTable(DataSpec spec, const TablePreprocessing& preprocessing,
                             std::vector<std::string>& notices) {
    const Path path = spec.validationPath;
    spec.tablePreprocessing = preprocessing;
    return within(path.string(), [&] {
        const EncodedTable table(path, spec, EncodedTable::Use::Validation);
        for (const std::string& notice : table.notices())
            notices.push_back(fmt::format("{}: {}", path.filename().string(), notice));
        Arrays arrays = encodeRows(table.encoder(), table.rows(), !preprocessing.target.empty());
        addSampleWeights(arrays, spec, table.table(), table.columns(), table.rows());
        return arrays;
    });
}

/// Returns the columns that the spec names, or else those of its preprocessing if the table has them all, or else
/// nullopt.
std::optional<std::set<size_t>> namedFeatures(const ColumnIndex& index, const DataSpec& spec) {
    std::set<size_t> chosen;
    if (spec.features) {
        for (const std::string& name : *spec.features) chosen.insert(index.at(name));
        return chosen;
    }
    if (!spec.tablePreprocessing) return std::nullopt;
    for (const FeaturePreprocessing& feature : spec.tablePreprocessing->features) {
        const std::optional<size_t> column = index.find(feature.name);
        if (!column) return std::nullopt;
        chosen.insert(*column);
    }
    return chosen;
}

/// Returns every column that has no `exclusionReason`. Columns where that is only a guess are kept too, if they make up
/// the model's input width or there is no other feature.
std::set<size_t> likelyFeatures(const std::vector<Column>& columns, ColumnRoles& roles, int64_t inputWidth) {
    int64_t sureWidth = 0, doubtfulWidth = 0;
    for (size_t i = 0; i < columns.size(); ++i) {
        const int64_t width = columns[i].isText ? std::ssize(columns[i].categories) : 1;
        if (i == roles.target ? roles.task == DataTask::Forecast : columns[i].exclusionReason.empty()) {
            sureWidth += width;
        } else if (i != roles.target && columns[i].exclusionIsGuess) {
            doubtfulWidth += width;
        }
    }
    const bool keepsDoubtful = sureWidth == 0 || sureWidth + doubtfulWidth == inputWidth;
    std::set<size_t> chosen;
    for (size_t i = 0; i < columns.size(); ++i) {
        const Column& column = columns[i];
        const bool isKept = column.exclusionReason.empty() || (column.exclusionIsGuess && keepsDoubtful);
        if (isKept) chosen.insert(i);
        if (column.exclusionReason.empty() || i == roles.target) continue;
        roles.notices.push_back(
            fmt::format("The column '{}{}{}.", column.name,
                        isKept ? "' is a feature, though " : "' is left out: ", column.exclusionReason));
    }
    return chosen;
}

}  // namespace

ColumnRoles chooseColumnRoles(const std::vector<Column>& columns, const DataSpec& spec, int64_t inputWidth) {
    const ColumnIndex index(columns);
    ColumnRoles roles{std::nullopt, {}, spec.task};
    if (spec.task != DataTask::Reconstruction) {
        const std::string trained = spec.tablePreprocessing && index.find(spec.tablePreprocessing->target)
                                        ? spec.tablePreprocessing->target
                                        : "";
        const std::string& name = spec.target.empty() ? trained : spec.target;
        const size_t target = name.empty() ? likelyTarget(columns, spec.task) : index.at(name);
        roles.target = target;
        const bool areClasses = spec.tablePreprocessing && sameName(trained, columns[target].name)
                                    ? !spec.tablePreprocessing->classes.empty()
                                    : looksLikeClasses(columns[target]);
        if (spec.task == DataTask::Auto) roles.task = areClasses ? DataTask::Classification : DataTask::Regression;
        if (name.empty())
            roles.notices.push_back(fmt::format("No target is named, so it is the column '{}'.", columns[target].name));
    }
    const std::optional<std::set<size_t>> named = namedFeatures(index, spec);
    std::set<size_t> chosen = named ? *named : likelyFeatures(columns, roles, inputWidth);
    if (!spec.sampleWeight.empty()) {
        const size_t weights = index.at(spec.sampleWeight);
        if (weights == roles.target)
            refuse("'{}' is both the target and the sample weights. Name another target.", spec.sampleWeight);
        if (!named) chosen.erase(weights);
    }
    for (size_t i = 0; i < columns.size(); ++i) {
        // A forecast reads its target's past.
        const bool isFeature = i == roles.target ? spec.task == DataTask::Forecast : chosen.contains(i);
        if (isFeature) roles.features.push_back(i);
        if ((isFeature || i == roles.target) && !columns[i].warning.empty())
            roles.notices.push_back(columns[i].warning);
    }
    return roles;
}

LoadedArrays loadTable(const DataSpec& spec, ModelWidths widths) {
    const Table table = within(spec.path.string(), [&] { return Table(spec.path, columnsNeededFor(spec)); });
    return encodeTable(spec, table, readColumns(table, spec.decimal, spec.tablePreprocessing), widths);
}

LoadedArrays encodeTable(const DataSpec& spec, const Table& table, const std::vector<Column>& columns,
                         ModelWidths widths) {
    LoadedArrays files{.rows = {}, .notices = table.notices()};
    TablePreprocessing& preprocessing = files.tablePreprocessing.emplace();
    within(spec.path.string(), [&] {
        const ColumnRoles roles = chooseColumnRoles(columns, spec, widths.input);
        files.notices.insert(files.notices.end(), roles.notices.begin(), roles.notices.end());
        if (roles.features.empty())
            refuse(
                "no column is left to be a feature. Choose at least one. For sentence pairs, put one tab between the "
                "two, and set the task to translation.");
        const Column* const target = roles.target ? &columns[*roles.target] : nullptr;
        const RowSplit rows = splitRows(table, columns, target, spec, files.notices);
        const bool hasTrainedTarget =
            target != nullptr && spec.tablePreprocessing && sameName(spec.tablePreprocessing->target, target->name) &&
            spec.tablePreprocessing->classes.empty() == (roles.task != DataTask::Classification);
        if (hasTrainedTarget) {
            preprocessing = *spec.tablePreprocessing;
        } else if (target != nullptr) {
            preprocessing = {{}, target->name, findClasses(*target, roles.task, widths.output), target->decimal};
        }
        preprocessing.features = fitFeatures(columns, roles, spec, rows, files.notices);
        const TableEncoder encoder(preprocessing, spec.standardize, table, columns);
        std::vector<int64_t> used = rows.training;
        used.insert(used.end(), rows.validation.begin(), rows.validation.end());
        std::ranges::move(encoder.noticesFor(used), std::back_inserter(files.notices));
        files.rows = encodeRows(encoder, rows.training, target != nullptr);
        files.heldOut = encodeRows(encoder, rows.validation, target != nullptr);
        addSampleWeights(files.rows, spec, table, columns, rows.training);
        addSampleWeights(files.heldOut, spec, table, columns, rows.validation);
        for (const int64_t row : rows.training) files.lines.push_back(table.line(row));
        for (const int64_t row : rows.validation) files.heldOutLines.push_back(table.line(row));
    });
    if (spec.validationSplit == 0 && !spec.validationPath.empty())
        files.heldOut = encodeValidationTable(spec, preprocessing, files.notices);
    files.classes = preprocessing.classes;
    return files;
}

EncodedTable::EncodedTable(const Path& path, const DataSpec& spec, Use use)
    : preprocessing_(spec.tablePreprocessing.value_or(TablePreprocessing{})),
      table_(path, preprocessing_.features.size(),
             use == Use::Inference && spec.task != DataTask::Forecast ? Table::EmptyRows::Kept
                                                                      : Table::EmptyRows::Skipped),
      columns_(readColumns(table_, spec.decimal, spec.tablePreprocessing)),
      encoder_(preprocessing_, spec.standardize, table_, columns_),
      notices_(table_.notices()) {
    const bool withTargets = use == Use::Validation && !preprocessing_.target.empty();
    const Column* const target = withTargets ? &columns_[ColumnIndex(columns_).at(preprocessing_.target)] : nullptr;
    rows_ = spec.task == DataTask::Forecast ? rowsInTimeOrder(table_, columns_, preprocessing_.target, notices_)
                                            : rowsWithTarget(table_, target, notices_);
    std::ranges::move(encoder_.noticesFor(rows_), std::back_inserter(notices_));
}

}  // namespace mantissa
