#pragma once

#include <QStackedWidget>
#include <QTabBar>

#include "widgets/common/table_views.h"
#include "widgets/data/data_panel.h"
#include "widgets/data/data_table_models.h"
#include "widgets/data/sample_views.h"
#include "widgets/preview/preview_panel.h"

namespace mantissa {

/// The Data page. One tab has the data's settings, columns and first samples, and the other the augmentation preview.
class DataPage : public QWidget {
    Q_OBJECT

public:
    explicit DataPage(EditorState& editor);

    const DataPanel* panel() const { return panel_; }
    PreviewPanel& preview() { return *preview_; }
    /// Shows these image files in the augmentation preview.
    void showImageFiles(std::vector<Path> pictures);
    void showSource() { switcher_->setCurrentIndex(0); }
    void showPreview() { switcher_->setCurrentIndex(1); }

Q_SIGNALS:
    /// The user has cancelled the reading of the data.
    void stopRequested();

protected:
    void showEvent(QShowEvent* event) override;

private:
    QLayout* makeHeading();
    void fillCards();
    void refresh();
    void showDataSummary();

    EditorState& editor_;
    std::shared_ptr<const DataSummary> shown_;
    DataPanel* panel_ = new DataPanel(editor_);
    PreviewPanel* preview_ = new PreviewPanel(editor_);
    QTabBar* switcher_ = new QTabBar;
    QStackedWidget* views_ = new QStackedWidget;
    QLabel* title_ = makeLabel({}, "title");
    QLabel* summary_ = makeParagraph({});
    QWidget* readingIndicator_ = new QWidget;
    ProblemBar* problem_ = new ProblemBar(false);
    QLabel* notices_ = makeParagraph({}, "");
    Card *noticeCard_ = new Card, *columnCard_ = new Card, *sampleCard_ = new Card;
    QLabel* placeholder_ = makeParagraph({});
    ColumnsModel* columns_ = new ColumnsModel(editor_, this);
    FirstRowsModel* cells_ = new FirstRowsModel(this);
    QTableView* columnTable_ = makeTable(columns_, "columns", tr("Columns, with the features ticked"));
    QTableView* cellTable_ = makeTable(cells_, "cells", tr("The first rows"));
    ImageGrid* images_ = new ImageGrid;
    ScatterPlot* points_ = new ScatterPlot;
};

}  // namespace mantissa
