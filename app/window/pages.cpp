#include "app/window/pages.h"

#include "widgets/common/qt_strings.h"

namespace mantissa {
namespace {

std::vector<StartCard> describeExamples(const std::vector<Project>& examples) {
    std::vector<StartCard> summaries(examples.size());
    std::ranges::transform(examples, summaries.begin(), [](const Project& example) {
        return StartCard{qs(example.title), qs(example.description), example.variants.front().policies.global};
    });
    return summaries;
}

}  // namespace

Pages::Pages(EditorState& editor, const std::vector<Project>& examples, const std::vector<StartCard>& lessons)
    : start(new StartPage(describeExamples(examples), lessons)),
      model(new ModelPage(editor)),
      data(new DataPage(editor)),
      train(new TrainPage),
      decode(new DecodePage),
      compare(new ComparePage),
      advise(new AdvisePage(editor)),
      numbers(new NumbersPage) {
    // The widest page would otherwise push the lesson panel out of a small window.
    stack_->setMinimumWidth(1);
    toolBar_->setObjectName("pages");
    toolBar_->setMovable(false);
    toolBar_->setIconSize({22, 22});
    toolBar_->setToolButtonStyle(Qt::ToolButtonTextUnderIcon);
    add(start, "startPage", Glyph::Start, tr("Start"));
    add(model, "modelPage", Glyph::Model, tr("Model"));
    add(data, "dataPage", Glyph::Data, tr("Data"));
    add(train, "trainPage", Glyph::Train, tr("Train"));
    add(decode, "decodePage", Glyph::Decode, tr("Decode"));
    add(compare, "comparePage", Glyph::Compare, tr("Compare"));
    add(advise, "advisePage", Glyph::Advise, tr("Advise"));
    add(numbers, "numbersPage", Glyph::Numbers, tr("Numbers"));
}

void Pages::add(QWidget* page, const char* buttonName, Glyph glyph, const QString& title) {
    QAction* action = actions_->addAction(toolBar_->addAction(icon(glyph), title, this, [this, page] { show(page); }));
    action->setCheckable(true);
    action->setShortcut(QString("Ctrl+%1").arg(stack_->addWidget(page) + 1));
    toolBar_->widgetForAction(action)->setObjectName(buttonName);
}

void Pages::show(QWidget* page) {
    stack_->setCurrentWidget(page);
    toolBar_->actions().at(stack_->currentIndex())->setChecked(true);
    Q_EMIT shown(page);
    if (page == model || page == decode) page->setFocus();
}

}  // namespace mantissa
