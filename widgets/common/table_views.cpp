#include "widgets/common/table_views.h"

#include <QHeaderView>
#include <utility>

#include "widgets/common/controls.h"
#include "widgets/common/font_scaling.h"

namespace mantissa {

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

}  // namespace mantissa
