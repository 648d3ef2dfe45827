#include "engine/data/tables/table_data.h"
#include "engine/data/tables/time_order.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "engine/analysis/value_range.h"
#include "engine/model/fields.h"

namespace mantissa {
namespace {

size_t likelyTarget(const std::vector<Column>& columns, DataTask task) {
    for (const char* const name : {"target", "label", "class", "outcome"}) {
        const auto found =
            std::ranges::find_if(columns, [&](const Column& column) { return sameName(column.name, name); });
        if (found != columns.end()) return found - columns.begin();
    }
    const auto isUnlikely = [&](const Column& column) {
        return !column.uselessAs.empty() || sameName(column.name, "year") ||
               (task == DataTask::Forecast && column.isText);
    };
    size_t last = columns.size() - 1;
    while (last > 0 && isUnlikely(columns[last])) --last;
    return last;
}

std::vector<double> distinctValues(const Column& column) {
    std::vector<double> values = column.values;
    std::erase_if(values, [](double value) { return std::isnan(value); });
    std::ranges::sort(values);
    values.erase(std::ranges::unique(values).begin(), values.end());
    return values;
}

bool looksLikeClasses(const Column& column) {
    constexpr size_t kMostNumberedClasses = 20, kMostScatteredClasses = 5;
    constexpr double kWidestNumbering = 100;
    if (column.isText) return true;
    const std::vector<double> values = distinctValues(column);
    const bool scattered = !values.empty() && values.back() - values.front() > kWidestNumbering;
    return values.size() <=
               std::min(scattered ? kMostScatteredClasses : kMostNumberedClasses, column.values.size() / 2) &&
           std::ranges::all_of(values, [](double value) { return value == std::floor(value); });
}

std::vector<int64_t> everyRow(const Table& table) {
    std::vector<int64_t> rows(table.rows());
    std::iota(rows.begin(), rows.end(), 0);
    return rows;
}

std::vector<int64_t> rowsWithTarget(const Table& table, const Column* target, std::vector<std::string>& notices) {
    std::vector<int64_t> rows = everyRow(table);
    if (target == nullptr) return rows;
    if (!target->fault.empty()) refuse(target->fault);
    const size_t without = std::erase_if(rows, [&](int64_t row) { return std::isnan(target->values[row]); });
    if (rows.empty()) refuse("no row has a target.");
    if (without > 0) notices.push_back(text("Left out for having no target: ", counted(without, "row"), '.'));
    return rows;
}

/// A forecast is validated on what comes after all that it has learnt from.
RowSplit splitRows(const Table& table, const Column* target, const DataSpec& spec, std::vector<std::string>& notices) {
    if (spec.task != DataTask::Forecast)
        return splitAtRandom(rowsWithTarget(table, target, notices), spec.validationSplit);
    std::vector<int64_t> rows = rowsInTime(table, notices);
    // The series begins with its first value, and not with a row of units above that.
    rows.erase(rows.begin(), std::ranges::find_if(rows, [&](int64_t row) { return !std::isnan(target->values[row]); }));
    if (rows.empty()) refuse("no row has a target.");
    const auto firstHeld =
        spec.validationSplit > 0 ? rows.begin() + rowsKept(std::ssize(rows), spec.validationSplit) : rows.end();
    return {{rows.begin(), firstHeld}, {firstHeld, rows.end()}};
}

std::vector<std::string> classesOf(const Column& target, DataTask task, int64_t outputWidth) {
    if (task == DataTask::Forecast && target.isText)
        refuse("the target '", target.name, "' holds words, such as '", target.categories.back(),
               "', but a forecast is of numbers.");
    if (task == DataTask::Regression && target.isText)
        refuse("the target '", target.name, "' holds words, such as '", target.categories.back(),
               "', so it needs classification.");
    if (task != DataTask::Classification) return {};
    std::vector<double> values = distinctValues(target);
    if (values.size() > kMaxCategories)
        refuse("the target '", target.name, "' is past the limit of ", kMaxCategories, " classes. Use regression.");
    if (values.size() == 1)
        refuse("the target '", target.name, "' is the same in every row, so there is nothing to learn.");
    const auto isOwnIndex = [&](double value) {
        return value >= 0 && value < static_cast<double>(outputWidth) && value == std::floor(value);
    };
    if (!target.isText && std::ranges::all_of(values, isOwnIndex)) {
        values.resize(outputWidth);
        std::iota(values.begin(), values.end(), 0);
    }
    std::vector<std::string> classes;
    classes.reserve(values.size());
    for (const double value : values) classes.push_back(classOf(target, value));
    return classes;
}

FeatureCoding codingOf(const Column& column, const std::vector<int64_t>& rows) {
    if (!column.fault.empty()) refuse(column.fault);
    if (column.isText) return {column.name, column.categories};
    std::vector<double> values;
    values.reserve(rows.size());
    for (const int64_t row : rows) values.push_back(column.values[row]);
    const ValueRange range = rangeOf({{std::ssize(rows)}, std::move(values)});
    return {column.name, std::nullopt, range.mean, range.deviation > 0 ? range.deviation : 1};
}

bool suits(const TableCoding& coding, const std::vector<Column>& columns, const ColumnRoles& roles) {
    const auto isCoded = [&](size_t column) {
        return std::ranges::any_of(coding.features, [&](const FeatureCoding& feature) {
            return sameName(feature.name, columns[column].name);
        });
    };
    return coding.features.size() == roles.features.size() && std::ranges::all_of(roles.features, isCoded) &&
           sameName(coding.target, roles.target ? columns[*roles.target].name : "") &&
           coding.classes.empty() == (roles.task != DataTask::Classification);
}

Arrays encodeRows(const TableCoder& coder, const std::vector<int64_t>& rows, bool withTargets,
                  std::vector<std::string>& notices) {
    Arrays arrays;
    if (!rows.empty()) arrays["x"] = coder.inputs(rows, notices);
    if (!rows.empty() && withTargets) arrays["y"] = coder.targets(rows);
    return arrays;
}

/// Another table's, whose notices say that they are its.
Arrays encodeOther(const Path& path, const DataSpec& spec, const TableCoding& coding, bool withTargets,
                   std::vector<std::string>& notices) {
    return within(path.string(), [&] {
        const Table table(path, coding.features.size() + (withTargets && spec.task != DataTask::Forecast ? 1 : 0));
        const std::vector<Column> columns = readColumns(table, spec.decimal, textColumnsOf(coding));
        std::vector<std::string> own = table.notices();
        const Column* const target = withTargets ? &columns[columnCalled(columns, coding.target)] : nullptr;
        const std::vector<int64_t> rows =
            spec.task == DataTask::Forecast ? rowsInTime(table, own) : rowsWithTarget(table, target, own);
        Arrays arrays = encodeRows({coding, spec.standardize, table, columns}, rows, withTargets, own);
        for (const std::string& notice : own) notices.push_back(text(path.filename().string(), ": ", notice));
        return arrays;
    });
}

}  // namespace

ColumnRoles rolesOf(const std::vector<Column>& columns, const DataSpec& spec) {
    ColumnRoles roles{std::nullopt, {}, spec.task};
    if (spec.task != DataTask::Reconstruction) {
        const size_t target =
            spec.target.empty() ? likelyTarget(columns, spec.task) : columnCalled(columns, spec.target);
        roles.target = target;
        if (spec.task == DataTask::Auto)
            roles.task = looksLikeClasses(columns[target]) ? DataTask::Classification : DataTask::Regression;
        if (spec.target.empty())
            roles.notices.push_back(text("No target is named, so it is the column '", columns[target].name, "'."));
    }
    std::set<size_t> chosen;
    for (const std::string& name : spec.features.value_or(std::vector<std::string>{}))
        chosen.insert(columnCalled(columns, name));
    for (size_t i = 0; i < columns.size(); ++i) {
        if (i == roles.target) {
            if (spec.task == DataTask::Forecast) roles.features.push_back(i);  // Its past.
        } else if (spec.features ? chosen.contains(i) : columns[i].uselessAs.empty()) {
            roles.features.push_back(i);
        } else if (!spec.features) {
            roles.notices.push_back(
                text("The column '", columns[i].name, "' is left out: ", columns[i].uselessAs, '.'));
        }
    }
    for (size_t i = 0; i < columns.size(); ++i) {
        const bool used = i == roles.target || std::ranges::binary_search(roles.features, i);
        if (used && !columns[i].doubt.empty()) roles.notices.push_back(columns[i].doubt);
    }
    return roles;
}

std::vector<Column> readColumns(const Table& table, const DataSpec& spec) {
    return readColumns(table, spec.decimal, spec.coding ? textColumnsOf(*spec.coding) : std::set<std::string>{});
}

DataFiles loadTable(const DataSpec& spec, int64_t outputWidth) {
    const Table table = within(spec.path.string(), [&] { return Table(spec.path, columnsNeededFor(spec)); });
    return encodeTable(spec, table, readColumns(table, spec), outputWidth);
}

DataFiles encodeTable(const DataSpec& spec, const Table& table, const std::vector<Column>& columns,
                      int64_t outputWidth) {
    DataFiles files{.rows = {}, .notices = table.notices()};
    TableCoding& coding = files.coding.emplace();
    within(spec.path.string(), [&] {
        const ColumnRoles roles = rolesOf(columns, spec);
        files.notices.insert(files.notices.end(), roles.notices.begin(), roles.notices.end());
        if (roles.features.empty())
            refuse(
                "no column is left to be a feature. Choose at least one. For sentence pairs, put one tab between the "
                "two, and set the task to translation.");
        const Column* const target = roles.target ? &columns[*roles.target] : nullptr;
        const RowSplit rows = splitRows(table, target, spec, files.notices);
        if (spec.coding && suits(*spec.coding, columns, roles)) {
            coding = *spec.coding;
        } else {
            for (const size_t column : roles.features)
                coding.features.push_back(codingOf(columns[column], rows.training));
            if (target != nullptr)
                std::tie(coding.target, coding.classes) =
                    std::pair(target->name, classesOf(*target, roles.task, outputWidth));
        }
        const TableCoder coder(coding, spec.standardize, table, columns);
        files.rows = encodeRows(coder, rows.training, target != nullptr, files.notices);
        files.heldOut = encodeRows(coder, rows.validation, target != nullptr, files.notices);
        for (const int64_t row : rows.training) files.lines.push_back(table.line(row));
        for (const int64_t row : rows.validation) files.heldOutLines.push_back(table.line(row));
    });
    if (spec.validationSplit == 0 && !spec.validationPath.empty())
        files.heldOut = encodeOther(spec.validationPath, spec, coding, !coding.target.empty(), files.notices);
    files.classes = coding.classes;
    return files;
}

DataFiles loadTableInputs(const Path& path, const DataSpec& trainedOn) {
    const auto fitted = [&] { return loadTable(trainedOn).coding.value_or(TableCoding{}); };
    const TableCoding coding =
        trainedOn.coding
            ? *trainedOn.coding
            : within(trainedOn.path == path ? "" : "the project's own table decides how columns are encoded", fitted);
    DataFiles files;
    files.rows = encodeOther(path, trainedOn, coding, false, files.notices);
    if (trainedOn.coding && !coding.classes.empty())
        files.notices.push_back(text("The classes are, in order: ", joined(coding.classes), '.'));
    return files;
}

}  // namespace mantissa
