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
      train(new TrainPage(editor)),
      decode(new DecodePage(editor.palette())),
      predict(new PredictPage),
      compare(new ComparePage(editor)),
      advise(new AdvisePage(editor)),
      numbers(new NumbersPage) {
    // The widest page would otherwise push the lesson panel out of a small window.
    stack_->setMinimumWidth(1);
    toolBar_->setObjectName("pages");
    toolBar_->setMovable(false);
    toolBar_->setIconSize({22, 22});
    toolBar_->setToolButtonStyle(Qt::ToolButtonTextUnderIcon);
    add(start, "startPage", Glyph::Start, tr("Start"), 1);
    add(model, "modelPage", Glyph::Model, tr("Model"), 2);
    add(data, "dataPage", Glyph::Data, tr("Data"), 3);
    add(train, "trainPage", Glyph::Train, tr("Train"), 4);
    add(decode, "decodePage", Glyph::Decode, tr("Decode"), 5);
    add(predict, "predictPage", Glyph::Predict, tr("Predict"), 5);
    add(compare, "comparePage", Glyph::Compare, tr("Compare"), 6);
    add(advise, "advisePage", Glyph::Advise, tr("Advise"), 7);
    add(numbers, "numbersPage", Glyph::Numbers, tr("Numbers"), 8);
    connect(&editor, &EditorState::analysisChanged, this, [this, &editor] { offerPageFor(editor); });
}

void Pages::offerPageFor(const EditorState& editor) {
    const DataSpec& spec = editor.project().data;
    const auto& summary = editor.lastDataSummary();
    const bool isText = editor.project().tokenizer || spec.vocabulary || isForText(spec.task) ||
                        (summary && summary->kind == DataKind::Text);
    QWidget *offered = predict, *other = decode;
    if (isText) std::swap(offered, other);
    toolBar_->actions().at(stack_->indexOf(offered))->setVisible(true);
    toolBar_->actions().at(stack_->indexOf(other))->setVisible(false);
    if (current() == other && !editor.isReadingData()) show(offered);
}

void Pages::add(QWidget* page, const char* buttonName, Glyph glyph, const QString& title, int shortcut) {
    QAction* action = actions_->addAction(toolBar_->addAction(icon(glyph), title, this, [this, page] { show(page); }));
    action->setCheckable(true);
    action->setShortcut(QString("Ctrl+%1").arg(shortcut));
    stack_->addWidget(page);
    toolBar_->widgetForAction(action)->setObjectName(buttonName);
}

void Pages::show(QWidget* page) {
    stack_->setCurrentWidget(page);
    toolBar_->actions().at(stack_->currentIndex())->setChecked(true);
    Q_EMIT shown(page);
    if (page == model || page == decode) page->setFocus();
}

}  // namespace mantissa
