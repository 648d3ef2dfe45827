#include "widgets/compare/text_table_view.h"

#include <QClipboard>
#include <QGuiApplication>
#include <QHeaderView>
#include <QKeyEvent>
#include <QPainter>
#include <QStyledItemDelegate>

#include "engine/runs/exports/csv_cell.h"
#include "widgets/common/qt_strings.h"
#include "widgets/common/table_views.h"
#include "widgets/theme.h"

namespace mantissa {

class TextTableView::Model final : public QAbstractTableModel {
public:
    using QAbstractTableModel::QAbstractTableModel;

    const TextTable& table() const { return table_; }
    const Bars& bars() const { return bars_; }
    void reset(TextTable table, Bars bars) {
        beginResetModel();
        table_ = std::move(table);
        bars_ = std::move(bars);
        endResetModel();
    }

    int rowCount(const QModelIndex& parent) const override {
        return parent.isValid() || table_.empty() ? 0 : static_cast<int>(table_.size()) - 1;
    }
    int columnCount(const QModelIndex& parent) const override {
        return parent.isValid() || table_.empty() ? 0 : static_cast<int>(table_[0].size());
    }

    QVariant data(const QModelIndex& index, int role) const override {
        if (!index.isValid() || (role != Qt::DisplayRole && role != Qt::ToolTipRole)) return {};
        const std::string& cell = table_.at(index.row() + 1).at(index.column());
        return role == Qt::ToolTipRole ? plainToolTip(qs(cell)) : cell == "-" ? "–" : qs(cell);
    }

    QVariant headerData(int section, Qt::Orientation orientation, int role) const override {
        if (orientation != Qt::Horizontal || section < 0 || section >= columnCount({})) return {};
        if (role == Qt::TextAlignmentRole) return int{Qt::AlignLeft | Qt::AlignVCenter};
        return role == Qt::DisplayRole ? qs(table_[0][section]) : QVariant();
    }

private:
    TextTable table_;
    Bars bars_;
};

class TextTableView::BarDelegate final : public QStyledItemDelegate {
public:
    explicit BarDelegate(Model* model) : QStyledItemDelegate(model), model_(model) {}

    void paint(QPainter* painter, const QStyleOptionViewItem& option, const QModelIndex& index) const override {
        QStyledItemDelegate::paint(painter, option, index);
        const QModelIndex cell = static_cast<const TableSorter*>(index.model())->mapToSource(index);
        const auto bar = model_->bars().find({cell.row(), cell.column()});
        if (bar == model_->bars().end()) return;
        QRectF area = QRectF(option.rect).adjusted(4, 5, -4, -6);
        area.setWidth(std::max(1.0, area.width() * bar->second.length));
        QColor color = bar->second.color;
        color.setAlpha(70);
        painter->fillRect(area, color);
    }

private:
    Model* model_;
};

TextTableView::TextTableView(const char* name, const QString& accessibleName)
    : model_(new Model(this)), sorter_(new TableSorter(model_, this)) {
    setUpTable(this, sorter_, name, accessibleName);
    makeSortable(this);
    setItemDelegate(new BarDelegate(model_));
    setSelectionBehavior(SelectRows);
    setSelectionMode(SingleSelection);
    verticalHeader()->setDefaultSectionSize(fontMetrics().height() * 7 / 4);
    horizontalHeader()->setMaximumSectionSize(fontMetrics().height() * 60);
}

void TextTableView::showTable(TextTable table, Bars bars) {
    const bool hasBars = !bars.empty();
    model_->reset(std::move(table), std::move(bars));
    placeholderText_.clear();
    horizontalHeader()->setSectionResizeMode(QHeaderView::Interactive);
    fitColumns(this);
    if (wordWrap() && model_->columnCount({}) > 0) {
        // A stretched last section never becomes narrower than its text.
        horizontalHeader()->setStretchLastSection(false);
        horizontalHeader()->setSectionResizeMode(model_->columnCount({}) - 1, QHeaderView::Stretch);
    }
    // Bars can be compared only if their columns are equally wide.
    for (int column = 1; hasBars && column < model_->columnCount({}); ++column)
        horizontalHeader()->setSectionResizeMode(column, QHeaderView::Stretch);
}

void TextTableView::wrapLastColumn() {
    setWordWrap(true);
    verticalHeader()->setMinimumSectionSize(verticalHeader()->defaultSectionSize());
    verticalHeader()->setSectionResizeMode(QHeaderView::ResizeToContents);
}

void TextTableView::showNothing(const QString& placeholderText) {
    showTable({});
    placeholderText_ = placeholderText;
    viewport()->update();
}

void TextTableView::paintEvent(QPaintEvent* event) {
    QTableView::paintEvent(event);
    QPainter painter(viewport());
    painter.setPen(theme().faint);
    painter.drawText(viewport()->rect().adjusted(24, 0, -24, 0), Qt::AlignCenter | Qt::TextWordWrap, placeholderText_);
}

void TextTableView::keyPressEvent(QKeyEvent* event) {
    if (!event->matches(QKeySequence::Copy)) return QTableView::keyPressEvent(event);
    std::string lines;
    for (const std::vector<std::string>& row : model_->table()) {
        for (const std::string& cell : row)
            lines += csvCell(cell == "-" ? "" : cell) + (&cell == &row.back() ? '\n' : '\t');
    }
    QGuiApplication::clipboard()->setText(qs(lines));
}

}  // namespace mantissa
