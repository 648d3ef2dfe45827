#include "app/window/lessons/question_box.h"

#include <QPlainTextEdit>
#include <QPushButton>
#include <QRadioButton>

#include "widgets/common/controls.h"
#include "widgets/common/qt_strings.h"

namespace mantissa {
namespace {

/// A radio button whose label wraps.
class WrappingRadioButton final : public QRadioButton {
public:
    explicit WrappingRadioButton(const QString& text) {
        setAccessibleName(text);
        auto* layout = new QHBoxLayout(this);
        layout->setContentsMargins(24, 2, 0, 2);
        QLabel* label = makeParagraph(text, "");
        label->setAttribute(Qt::WA_TransparentForMouseEvents);
        layout->addWidget(label);
        setSizePolicy(QSizePolicy::Preferred, QSizePolicy::Preferred);
    }

    QSize sizeHint() const override { return layout()->sizeHint(); }
    QSize minimumSizeHint() const override { return layout()->minimumSize(); }

protected:
    bool hitButton(const QPoint& point) const override { return rect().contains(point); }
};

}  // namespace

QuestionBox::QuestionBox(const Question& question, const std::string& learnersAnswer)
    : question_(question), learnersAnswer_(learnersAnswer) {
    setProperty("role", "notice");
    layout_->setContentsMargins(12, 10, 12, 10);
    layout_->setSpacing(4);
    layout_->addWidget(makeParagraph(qs(question.text), "heading"));
    for (const std::string& choice : question.choices) addChoice(choice);
    if (question.choices.empty()) addTextBox();
    answerLabel_->setObjectName("lessonAnswer");
    answerLabel_->hide();
    layout_->addWidget(answerLabel_);
}

void QuestionBox::addChoice(const std::string& choice) {
    auto* button = new WrappingRadioButton(qs(choice));
    button->setObjectName("choice:" + qs(choice));
    button->setChecked(choice == learnersAnswer_);
    layout_->addWidget(button);
    connect(button, &QRadioButton::clicked, this, [this, choice] { Q_EMIT answered(learnersAnswer_ = choice); });
}

void QuestionBox::addTextBox() {
    auto* textBox = new QPlainTextEdit(qs(learnersAnswer_));
    setWidgetNames(textBox, "writtenAnswer", qs(question_.text));
    textBox->setPlaceholderText(tr("Your answer"));
    textBox->setTabChangesFocus(true);
    textBox->setFixedHeight(fontMetrics().lineSpacing() * 6);
    layout_->addWidget(textBox);
    connect(textBox, &QPlainTextEdit::textChanged, this,
            [this, textBox] { Q_EMIT answered(textBox->toPlainText().toStdString()); });
    if (question_.answer.empty()) return;
    auto* link = makeLink(tr("Show an Answer"), "showAnswer");
    layout_->addWidget(link, 0, Qt::AlignLeft);
    connect(link, &QPushButton::clicked, this, &QuestionBox::reveal);
}

void QuestionBox::reveal() {
    for (QPushButton* link : findChildren<QPushButton*>()) link->hide();
    for (QRadioButton* button : findChildren<QRadioButton*>()) button->setEnabled(button->isChecked());
    if (question_.answer.empty()) return;
    answerLabel_->setText(question_.choices.empty()             ? tr("One answer: %1").arg(qs(question_.answer))
                          : learnersAnswer_ == question_.answer ? tr("✓ As you predicted.")
                                                                : tr("The answer: %1").arg(qs(question_.answer)));
    answerLabel_->setProperty("role", question_.choices.empty() ? "faint" : "heading");
    answerLabel_->show();
}

}  // namespace mantissa
