#include "widgets/model/layer_table.h"

#include <QGuiApplication>
#include <QScopedValueRollback>
#include <QStyledItemDelegate>

#include "widgets/common/table_views.h"
#include "widgets/model/policy_menu.h"
#include "widgets/model/policy_pill.h"

namespace mantissa {
namespace {

class PolicyDelegate final : public QStyledItemDelegate {
public:
    explicit PolicyDelegate(LayerTableModel* layers) : QStyledItemDelegate(layers), layers_(layers) {}

    void paint(QPainter* painter, const QStyleOptionViewItem& option, const QModelIndex& index) const override {
        QStyledItemDelegate::paint(painter, option, index);
        if (const auto cell = layers_->policyAt(index)) {
            paintPolicyPill(*painter, option.rect.adjusted(8, 0, 0, -1), option.font, cell->policy, cell->own);
        }
    }

    QSize sizeHint(const QStyleOptionViewItem& option, const QModelIndex& index) const override {
        // Widths are cached, since every edit resizes the columns to much the same text.
        const QString text = index.data().toString();
        int& width = widths_[text];
        if (width == 0) width = option.fontMetrics.horizontalAdvance(text);
        return {width + (index.column() < LayerTableModel::FirstVariant ? 30 : 44), option.fontMetrics.height()};
    }

protected:
    void initStyleOption(QStyleOptionViewItem* option, const QModelIndex& index) const override {
        QStyledItemDelegate::initStyleOption(option, index);
        if (index.column() >= LayerTableModel::FirstVariant) option->text.clear();
    }

private:
    const LayerTableModel* layers_;
    mutable QHash<QString, int> widths_;
};

}  // namespace

LayerTable::LayerTable(EditorState& editor) : editor_(editor) {
    setUpTable(this, layers_, "layers", tr("Layers and their policies"));
    setItemDelegate(new PolicyDelegate(layers_));
    setTextElideMode(Qt::ElideLeft);
    makeSortable(this);
    connect(layers_, &LayerTableModel::modelReset, this, &LayerTable::syncSelection);
    connect(this, &QTableView::clicked, this, [this](const QModelIndex& index) {
        if (QGuiApplication::keyboardModifiers() == Qt::NoModifier) choosePolicy(index);
    });
    connect(this, &QTableView::activated, this, &LayerTable::choosePolicy);
    setContextMenuPolicy(Qt::CustomContextMenu);
    connect(this, &QTableView::customContextMenuRequested, this, [this] { choosePolicy(currentIndex()); });
    connect(selectionModel(), &QItemSelectionModel::selectionChanged, this, &LayerTable::onSelectionChanged);
    connect(&editor, &EditorState::analysisChanged, this, &LayerTable::refresh);
    connect(&editor, &EditorState::dryRunChanged, this, &LayerTable::refresh);
    connect(&editor, &EditorState::selectionChanged, this, &LayerTable::syncSelection);
}

void LayerTable::showEvent(QShowEvent* event) {
    QTableView::showEvent(event);
    refresh();
}

void LayerTable::refresh() {
    if (!isVisible()) return;
    {
        const QScopedValueRollback guard(syncingSelection_, true);
        layers_->showProject(editor_);
    }
    setColumnHidden(LayerTableModel::Range, !editor_.isDryRunEnabled());
    fitColumns(this);
    syncSelection();
}

std::set<std::string> LayerTable::layersOfSelectedCells() const {
    std::set<std::string> layers;
    for (const QModelIndex& cell : selectedIndexes()) layers.insert(layers_->layerAt(cell.row()));
    layers.erase("");
    return layers;
}

void LayerTable::syncSelection() {
    const std::vector<std::string> listed = editor_.selectedLayers();
    const std::set<std::string> wanted(listed.begin(), listed.end());
    if (!isVisible() || wanted == layersOfSelectedCells()) return;
    const QScopedValueRollback guard(syncingSelection_, true);
    QItemSelection cells;
    for (int row = 0; row < layers_->rowCount({}); ++row) {
        const QModelIndex name = layers_->index(row, LayerTableModel::Name);
        if (wanted.contains(layers_->layerAt(row))) cells.select(name, name);
    }
    selectionModel()->select(cells, QItemSelectionModel::ClearAndSelect);
    if (!cells.empty()) selectionModel()->setCurrentIndex(cells.front().topLeft(), QItemSelectionModel::NoUpdate);
}

void LayerTable::onSelectionChanged() {
    if (syncingSelection_) return;
    const std::set<std::string> layers = layersOfSelectedCells();
    editor_.selectLayers({layers.begin(), layers.end()});
    const QModelIndexList cells = selectedIndexes();
    if (!cells.empty() && cells.back().column() >= LayerTableModel::FirstVariant)
        editor_.showVariant(cells.back().column() - LayerTableModel::FirstVariant);
}

void LayerTable::choosePolicy(const QModelIndex& index) {
    const auto current = index.isValid() ? layers_->policyAt(index) : std::nullopt;
    if (!current) return;
    std::vector<std::pair<size_t, std::string>> chosen;
    for (const QModelIndex& cell : selectionModel()->isSelected(index) ? selectedIndexes() : QModelIndexList{index}) {
        if (layers_->policyAt(cell))
            chosen.emplace_back(cell.column() - LayerTableModel::FirstVariant, layers_->layerAt(cell.row()));
    }
    const auto choose = [this, chosen](std::optional<Policy> policy) {
        Q_EMIT editor_.editRequested({tr("Policy"), [&](Project& edited) {
                                          for (const auto& [variant, layer] : chosen)
                                              edited.variants.at(variant).policies.set(layer, policy);
                                      }});
    };
    showPolicyMenu(this, viewport()->mapToGlobal(visualRect(index).bottomLeft()),
                   {current->policy, current->own, index.row() != LayerTableModel::kWholeModelRow, choose});
}

}  // namespace mantissa
