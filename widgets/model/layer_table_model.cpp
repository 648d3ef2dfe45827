#include "widgets/model/layer_table_model.h"

#include <QLocale>
#include <algorithm>
#include <cstring>
#include <numeric>

#include "engine/diagnostics/dry_run.h"
#include "engine/model/catalogue.h"
#include "widgets/common/number_text.h"
#include "widgets/common/qt_strings.h"
#include "widgets/model/policy_dialog.h"
#include "widgets/theme.h"

namespace mantissa {
namespace {

int alignmentOf(int column) {
    return (column == LayerTableModel::Parameters ? Qt::AlignRight : Qt::AlignLeft) | Qt::AlignVCenter;
}

}  // namespace

std::vector<LayerTableModel::Row> LayerTableModel::rowsOf(const EditorState& editor) {
    const ProjectAnalysis& analysis = editor.analysis();
    const std::map<std::string, ValueRange> ranges = rangesByLayer(analysis.project.graph, editor.dryRun().ranges);
    std::vector<Row> rows{{.name = tr("Whole model"),
                           .parameters = analysis.parameters,
                           .help = tr("The policy of every layer that has none of its own.")}};
    std::map<std::string, size_t> rowOf;
    for (const Layer* each : editor.layersInOrder()) {
        const LayerReport& layer = analysis.variants.front().layers[each - analysis.project.graph.layers.data()];
        rowOf[layer.name] = rows.size();
        Row& row = rows.emplace_back(Row{layer.name, qs(layer.name), qs(layer.className)});
        if (!layer.output.empty()) row.shape = qs(describeSample(layer.output, " × "));
        for (const VariableReport& variable : layer.variables) row.parameters += elementCount(variable.shape);
        if (ranges.contains(layer.name)) row.range = describeRange(ranges.at(layer.name));
        if (const LayerSpec* const spec = findLayerSpec(layer.className)) row.help = qs(spec->summary);
    }
    for (const Problem& problem : analysis.problems) {
        if (problem.severity != Severity::Error || problem.layers.empty()) continue;
        Row& row = rows[rowOf[problem.layers.front()]];
        row.help = asSentence(problem.message);
        row.hasError = true;
    }
    return rows;
}

void LayerTableModel::showProject(const EditorState& editor) {
    std::vector<Row> rows = rowsOf(editor);
    const std::vector<Variant>& variants = editor.project().variants;
    // An edit that only changes cells leaves the rows where they are, even if they were sorted by those cells.
    const bool sameShape =
        std::ranges::equal(rows, rows_, {}, &Row::name, &Row::name) && variants.size() == variants_.size();
    if (!sameShape) beginResetModel();
    rows_ = std::move(rows);
    variants_ = variants;
    if (!sameShape) {
        shown_ = arrange();
        return endResetModel();
    }
    Q_EMIT dataChanged(index(0, 0), index(rowCount({}) - 1, columnCount({}) - 1));
    Q_EMIT headerDataChanged(Qt::Horizontal, FirstVariant, columnCount({}) - 1);
}

std::vector<size_t> LayerTableModel::arrange() const {
    std::vector<size_t> shown(rows_.size());
    std::iota(shown.begin(), shown.end(), 0);
    std::erase_if(shown, [this](size_t i) {
        return i != kWholeModelRow && !filter_.matches(rows_[i].layer, rows_[i].className.toStdString());
    });
    if (sortColumn_ < 0 || sortColumn_ >= columnCount({}) || shown.empty()) return shown;
    std::vector<std::string> texts(rows_.size());
    for (const size_t i : shown) texts[i] = displayText(rows_[i], sortColumn_).toStdString();
    std::stable_sort(shown.begin() + 1, shown.end(), [&](size_t first, size_t second) {
        if (sortOrder_ == Qt::DescendingOrder) std::swap(first, second);
        // strverscmp() puts block9 before block10.
        return sortColumn_ == Parameters ? rows_[first].parameters < rows_[second].parameters
                                         : strverscmp(texts[first].c_str(), texts[second].c_str()) < 0;
    });
    return shown;
}

void LayerTableModel::rearrange() {
    beginResetModel();
    shown_ = arrange();
    endResetModel();
}

void LayerTableModel::setFilter(const LayerFilter& filter) {
    filter_ = filter;
    rearrange();
}

void LayerTableModel::sort(int column, Qt::SortOrder order) {
    std::tie(sortColumn_, sortOrder_) = std::pair(column, order);
    rearrange();
}

std::optional<LayerTableModel::Cell> LayerTableModel::policyAt(const QModelIndex& index) const {
    return policyOf(rowAt(index.row()), index.column());
}

std::optional<LayerTableModel::Cell> LayerTableModel::policyOf(const Row& row, int column) const {
    if (column < FirstVariant || row.className == kInputClass) return std::nullopt;
    const Policies& policies = variants_.at(column - FirstVariant).policies;
    if (row.layer.empty()) return Cell{policies.global, true};
    return Cell{policies.of(row.layer), policies.overrides.contains(row.layer)};
}

QString LayerTableModel::displayText(const Row& row, int column) const {
    switch (column) {
        case Name: return row.hasError ? "⚠ " + row.name : row.name;
        case Class: return row.className;
        case OutputShape: return row.shape;
        case Parameters: return row.parameters == 0 ? "" : QLocale().toString(qlonglong{row.parameters});
        case Range: return row.range;
        default: break;
    }
    const std::optional<Cell> cell = policyOf(row, column);
    return cell ? qs(cell->policy.name()) : "";
}

QVariant LayerTableModel::data(const QModelIndex& index, int role) const {
    if (!index.isValid()) return {};
    const Row& row = rowAt(index.row());
    if (role == Qt::DisplayRole) return displayText(row, index.column());
    if (role == Qt::TextAlignmentRole) return alignmentOf(index.column());
    if (role == Qt::ForegroundRole)
        return row.hasError ? theme().danger : index.column() == Name ? theme().text : theme().faint;
    if (role == Qt::FontRole && index.row() == kWholeModelRow && index.column() == Name) {
        QFont font;
        font.setWeight(QFont::DemiBold);
        return font;
    }
    if (role != Qt::ToolTipRole) return {};
    const std::optional<Cell> cell = policyAt(index);
    if (!cell) return plainToolTip(row.help);
    return describePolicy(cell->policy) + tr(" Click to change.");
}

QVariant LayerTableModel::headerData(int section, Qt::Orientation orientation, int role) const {
    if (orientation != Qt::Horizontal || section < 0 || section >= columnCount({})) return {};
    if (role == Qt::TextAlignmentRole) return alignmentOf(section);
    if (role != Qt::DisplayRole) return {};
    if (section >= FirstVariant) return qs(variants_[section - FirstVariant].name);
    return QStringList{tr("Layer"), tr("Class"), tr("Output"), tr("Parameters"), tr("Range")}.value(section);
}

}  // namespace mantissa
