#include "widgets/model/layer_table_model.h"

#include <QLocale>
#include <algorithm>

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

std::vector<LayerTableModel::Row> LayerTableModel::rowsOf(const ProjectAnalysis& analysis,
                                                          const std::map<std::string, ValueRange>& ranges) {
    std::vector<Row> rows{{.name = tr("Whole model"),
                           .parameters = analysis.parameters,
                           .help = tr("The policy of every layer that has none of its own.")}};
    std::map<std::string, size_t> rowOf;
    for (const LayerReport& layer : analysis.variants.front().layers) {
        rowOf[layer.name] = rows.size();
        Row& row = rows.emplace_back(Row{qs(layer.name), qs(layer.className)});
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

void LayerTableModel::setAnalysis(const ProjectAnalysis& analysis, const std::map<std::string, ValueRange>& ranges) {
    std::vector<Row> rows = rowsOf(analysis, ranges);
    const bool sameShape = std::ranges::equal(rows, rows_, {}, &Row::name, &Row::name) &&
                           analysis.project.variants.size() == variants_.size();
    if (!sameShape) beginResetModel();
    rows_ = std::move(rows);
    variants_ = analysis.project.variants;
    if (!sameShape) return endResetModel();
    Q_EMIT dataChanged(index(0, 0), index(rowCount({}) - 1, columnCount({}) - 1));
    Q_EMIT headerDataChanged(Qt::Horizontal, FirstVariant, columnCount({}) - 1);
}

std::optional<LayerTableModel::Cell> LayerTableModel::policyAt(const QModelIndex& index) const {
    if (index.column() < FirstVariant || rows_.at(index.row()).className == kInputClass) return std::nullopt;
    const Policies& policies = variants_.at(index.column() - FirstVariant).policies;
    if (index.row() == kWholeModelRow) return Cell{policies.global, true};
    return Cell{policies.of(layerAt(index.row())), policies.overrides.contains(layerAt(index.row()))};
}

QString LayerTableModel::displayText(const QModelIndex& index) const {
    const Row& row = rows_.at(index.row());
    switch (index.column()) {
        case Name: return row.hasError ? "⚠ " + row.name : row.name;
        case Class: return row.className;
        case OutputShape: return row.shape;
        case Parameters: return row.parameters == 0 ? "" : QLocale().toString(qlonglong{row.parameters});
        case Range: return row.range;
        default: break;
    }
    const std::optional<Cell> cell = policyAt(index);
    return cell ? qs(cell->policy.name()) : "";
}

QVariant LayerTableModel::data(const QModelIndex& index, int role) const {
    if (!index.isValid()) return {};
    const Row& row = rows_.at(index.row());
    if (role == Qt::DisplayRole) return displayText(index);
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
