#pragma once

#include <QActionGroup>
#include <QStackedWidget>
#include <QToolBar>

#include "widgets/advise/advise_page.h"
#include "widgets/compare/compare_page.h"
#include "widgets/data/data_page.h"
#include "widgets/decode/decode_page.h"
#include "widgets/icons.h"
#include "widgets/model/model_page.h"
#include "widgets/numbers/numbers_page.h"
#include "widgets/predict/predict_page.h"
#include "widgets/start/start_page.h"
#include "widgets/train/train_page.h"

namespace mantissa {

/// The window's pages, and the tool bar that switches between them. The window must take ownership of stack(), which
/// owns the pages, and of toolBar().
class Pages : public QObject {
    Q_OBJECT

public:
    Pages(EditorState& editor, const std::vector<Project>& examples, const std::vector<StartCard>& lessons);

    StartPage* const start;
    ModelPage* const model;
    DataPage* const data;
    TrainPage* const train;
    DecodePage* const decode;
    PredictPage* const predict;
    ComparePage* const compare;
    AdvisePage* const advise;
    NumbersPage* const numbers;

    QWidget* stack() const { return stack_; }
    QToolBar* toolBar() const { return toolBar_; }
    QWidget* current() const { return stack_->currentWidget(); }
    void show(QWidget* page);

Q_SIGNALS:
    /// Also emitted if the page was already current.
    void shown(QWidget* page);

private:
    void add(QWidget* page, const char* buttonName, Glyph glyph, const QString& title, int shortcut);
    /// A text model has the Decode page, and any other the Predict page in its place.
    void offerPageFor(const EditorState& editor);

    QStackedWidget* stack_ = new QStackedWidget;
    QToolBar* toolBar_ = new QToolBar(tr("Pages"));
    QActionGroup* actions_ = new QActionGroup(toolBar_);
};

}  // namespace mantissa
