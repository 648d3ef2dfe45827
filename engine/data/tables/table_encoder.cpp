#include "engine/data/tables/table_encoder.h"

#include <QString>
#include <algorithm>
#include <cmath>

#include "engine/numerics/number_representation.h"

namespace mantissa {
namespace {

/// Returns the index of `name` in `names`, or else of the only name that differs from it just in case, or else -1.
int64_t findName(const std::string& name, const std::vector<std::string>& names) {
    if (const auto found = std::ranges::find(names, name); found != names.end()) return found - names.begin();
    const auto isAlike = [sought = QString::fromStdString(name)](const std::string& other) {
        return sought.compare(QString::fromStdString(other), Qt::CaseInsensitive) == 0;
    };
    return std::ranges::count_if(names, isAlike) == 1 ? std::ranges::find_if(names, isAlike) - names.begin() : -1;
}

}  // namespace

int64_t encodedWidth(const FeaturePreprocessing& feature) {
    return feature.categories ? std::ssize(*feature.categories) : 1;
}

std::optional<std::string> standardizeAsTrained(std::map<std::string, Array>& inputs, const DataSpec& spec) {
    if (!spec.tablePreprocessing || !spec.standardize || inputs.size() != 1) return std::nullopt;
    const auto [means, deviations] = columnStatistics(*spec.tablePreprocessing);
    Array& rows = inputs.begin()->second;
    if (means.empty() || rows.size() / rows.rows() % std::ssize(means) != 0) return std::nullopt;
    std::vector<double> values(rows.size());
    for (int64_t i = 0; i < std::ssize(values); ++i) {
        const size_t column = i % means.size();
        values[i] = (rows.at(i) - means[column]) / deviations[column];
    }
    rows.values = std::move(values);
    return "The arrays are standardised as the training table's columns were. If they are so already, turn "
           "data.standardize off.";
}

std::string classNameOf(const Column& target, double value) {
    if (target.isText) return target.categories[static_cast<size_t>(value)];
    return value == std::floor(value) && std::abs(value) < 1e15 ? std::to_string(std::llround(value))
                                                                : exactDigits(value);
}

TableEncoder::TableEncoder(const TablePreprocessing& preprocessing, bool standardize, const Table& table,
                           const std::vector<Column>& columns)
    : preprocessing_(preprocessing), standardize_(standardize), table_(table), columns_(columns), index_(columns) {
    for (const FeaturePreprocessing& feature : preprocessing.features) {
        FeatureColumn& source = sources_.emplace_back(FeatureColumn{&usableColumn(feature.name, !feature.categories)});
        const std::vector<std::string> known = feature.categories.value_or(std::vector<std::string>{});
        for (const std::string& category : source.column->categories)
            source.indices.push_back(findName(category, known));
        width_ += encodedWidth(feature);
    }
}

const Column& TableEncoder::usableColumn(const std::string& name, bool asNumbers) const {
    const Column& column = columns_[index_.at(name)];
    if (!column.error.empty()) throw InputError(column.error);
    if (asNumbers && !column.categories.empty())
        refuse("the column '{}' holds words, such as '{}', but held numbers in training.", column.name,
               column.categories.back());
    return column;
}

Array TableEncoder::inputs(std::span<const int64_t> rows) const {
    if (width_ * std::ssize(rows) > kMaxTableValues)
        refuse("with a column for each category it is past the limit of {} values. Choose fewer features.",
               kMaxTableValues);
    std::vector<double> encoded(width_ * rows.size());
    int64_t first = 0;
    for (auto source = sources_.begin(); const FeaturePreprocessing& feature : preprocessing_.features) {
        const auto& [column, indices] = *source++;
        for (int64_t i = 0; i < std::ssize(rows); ++i) {
            const double value = column->values[rows[i]], filled = std::isnan(value) ? feature.mean : value;
            if (!feature.categories) {
                encoded[i * width_ + first] = standardize_ ? (filled - feature.mean) / feature.deviation : filled;
            } else if (!std::isnan(value) && indices[static_cast<size_t>(value)] >= 0) {
                encoded[i * width_ + first + indices[static_cast<size_t>(value)]] = 1;
            }
        }
        first += encodedWidth(feature);
    }
    return {{std::ssize(rows), width_}, std::move(encoded)};
}

std::vector<std::string> TableEncoder::noticesFor(std::span<const int64_t> rows) const {
    std::vector<std::string> all, counts;
    int64_t missing = 0;
    for (const auto& [column, indices] : sources_) {
        std::vector<std::string> unknown;
        for (size_t i = 0; i < indices.size(); ++i) {
            if (indices[i] < 0) unknown.push_back(column->categories[i]);
        }
        if (!unknown.empty())
            all.push_back(fmt::format("Under '{}', these were not seen in training, and count as missing: {}.",
                                      column->name, shortList(unknown)));
        const auto own =
            std::ranges::count_if(rows, [&values = column->values](int64_t row) { return std::isnan(values[row]); });
        if (own > 0) counts.push_back(fmt::format("{} under '{}'", own, column->name));
        missing += own;
    }
    if (missing > 0)
        all.push_back(fmt::format("Filled in {} ({}): a number with its training mean, and a category with none.",
                                  counted(missing, "missing cell"), shortList(counts)));
    return all;
}

Array TableEncoder::targets(std::span<const int64_t> rows) const {
    const Column& column = usableColumn(preprocessing_.target, preprocessing_.classes.empty());
    std::map<double, int64_t> indices;
    std::vector<double> values;
    for (const int64_t row : rows) {
        double& value = values.emplace_back(column.values[row]);
        if (preprocessing_.classes.empty()) continue;
        const auto [entry, isNew] = indices.try_emplace(value);
        if (isNew) entry->second = findName(classNameOf(column, value), preprocessing_.classes);
        if (entry->second < 0)
            refuse("line {} has the class '{}', which is not among those of training: {}.", table_.line(row),
                   classNameOf(column, value), shortList(preprocessing_.classes));
        value = static_cast<double>(entry->second);
    }
    return {{std::ssize(rows)}, std::move(values)};
}

}  // namespace mantissa
