#pragma once

#include <QVBoxLayout>

#include "app/lessons/lesson.h"
#include "widgets/common/labels.h"

namespace mantissa {

/// A lesson step's question, with radio buttons for its choices or a text box for a written answer.
class QuestionBox : public QFrame {
    Q_OBJECT

public:
    QuestionBox(const Question& question, const std::string& learnersAnswer);

    /// Shows the expected answer. A multiple-choice prediction can then no longer be changed.
    void reveal();

Q_SIGNALS:
    void answered(const std::string& answer);

private:
    void addChoice(const std::string& choice);
    void addTextBox();

    Question question_;
    std::string learnersAnswer_;
    QVBoxLayout* layout_ = new QVBoxLayout(this);
    QLabel* answerLabel_ = makeParagraph({}, "heading");
};

}  // namespace mantissa
