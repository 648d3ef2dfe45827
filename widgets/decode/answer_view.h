#pragma once

#include <QTextEdit>

#include "engine/generation/decode_comparison.h"
#include "widgets/train/series_style.h"

namespace mantissa {

/// What each variant and the twin wrote, with each first difference marked. Text past the chosen step is pale.
class AnswerView : public QTextEdit {
    Q_OBJECT

public:
    AnswerView();

    /// The styles are the variants' and then the twin's.
    void showAnswers(const DecodeResult& decodeResult, const std::vector<SeriesStyle>& styles);
    void showNothing(const QString& reason);
    void setStep(int step);

Q_SIGNALS:
    void stepChosen(int step);

private:
    /// Where each character of an answer starts in the document, and then where the last ends.
    using Places = std::vector<int>;

    void write(QTextCursor cursor, const DecodeResult& decodeResult, const Answer& answer);

    std::vector<Places> places_;
};

}  // namespace mantissa
