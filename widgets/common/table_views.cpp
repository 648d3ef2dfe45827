#include "widgets/common/table_views.h"

#include <QHeaderView>
#include <QShortcut>
#include <utility>

#include "widgets/common/controls.h"
#include "widgets/common/font_scaling.h"

namespace mantissa {
namespace {

template <class View>
void enableSorting(View* view, QHeaderView* header) {
    header->setSortIndicatorClearable(true);
    header->setSortIndicator(-1, Qt::AscendingOrder);
    view->setSortingEnabled(true);
    for (int column = 0; column < 9; ++column) {
        auto* shortcut = new QShortcut(QKeySequence(QString("Alt+%1").arg(column + 1)), view);
        shortcut->setContext(Qt::WidgetShortcut);
        QObject::connect(shortcut, &QShortcut::activated, header, [header, column] {
            if (column >= header->count()) return;
            const bool isSorted = header->sortIndicatorSection() == column,
                       isAscending = header->sortIndicatorOrder() == Qt::AscendingOrder;
            header->setSortIndicator(isSorted && !isAscending ? -1 : column,
                                     isSorted && isAscending ? Qt::DescendingOrder : Qt::AscendingOrder);
        });
    }
}

}  // namespace

QTableView* makeTable(QAbstractItemModel* model, const char* name, const QString& accessibleName) {
    auto* table = new QTableView;
    setUpTable(table, model, name, accessibleName);
    return table;
}

void setUpTable(QTableView* table, QAbstractItemModel* model, const char* name, const QString& accessibleName) {
    table->setModel(model);
    setWidgetNames(table, name, accessibleName);
    QFont plain = table->font();
    plain.setStyleStrategy(QFont::PreferNoShaping);  // Ligatures and kerning would take most of the time to paint.
    table->setFont(plain);
    followFontSize(table, [table, lineHeight = table->fontMetrics().height()]() mutable {
        const int oldHeight = std::exchange(lineHeight, table->fontMetrics().height());
        if (lineHeight == oldHeight) return;
        QHeaderView* rows = table->verticalHeader();
        rows->setDefaultSectionSize(qRound(static_cast<double>(rows->defaultSectionSize()) * lineHeight / oldHeight));
        fitColumns(table);
    });
    table->setShowGrid(false);
    table->setWordWrap(false);
    table->setTabKeyNavigation(false);
    table->setHorizontalScrollMode(QAbstractItemView::ScrollPerPixel);
    table->verticalHeader()->hide();
    table->verticalHeader()->setDefaultSectionSize(table->fontMetrics().height() * 2);
    table->horizontalHeader()->setHighlightSections(false);
    table->horizontalHeader()->setResizeContentsPrecision(100);
}

void fitColumns(QTableView* table) {
    table->horizontalHeader()->setStretchLastSection(false);
    table->resizeColumnsToContents();
    table->horizontalHeader()->setStretchLastSection(true);
}

void setUpTree(QTreeView* tree, QAbstractItemModel* model) {
    tree->setModel(model);
    tree->setUniformRowHeights(true);
    tree->setAllColumnsShowFocus(true);
    tree->setIndentation(12);
    tree->setHorizontalScrollBarPolicy(Qt::ScrollBarAlwaysOff);
    tree->header()->setSectionsMovable(false);
    tree->header()->setMinimumSectionSize(1);
    enableSorting(tree, tree->header());
}

void makeSortable(QTableView* table) {
    enableSorting(table, table->horizontalHeader());
}

QLineEdit* makeFilterBox(const char* name, const QString& accessibleName) {
    auto* box = new QLineEdit;
    setWidgetNames(box, name, accessibleName);
    box->setPlaceholderText(QObject::tr("Filter"));
    box->setToolTip(accessibleName);
    box->setClearButtonEnabled(true);
    box->setMinimumWidth(50);
    return box;
}

}  // namespace mantissa
