#pragma once

#include <QTextEdit>

#include "engine/generation/decode_result.h"
#include "widgets/train/series_style.h"

namespace mantissa {

/// Shows the text that each variant and the float32 twin generated, and marks where each first differs from the twin's.
/// Text after the chosen step is dimmed.
class AnswerView : public QTextEdit {
    Q_OBJECT

public:
    AnswerView();

    /// `styles` has one entry for each variant, and then one for the twin.
    void showAnswers(const DecodeResult& decodeResult, const std::vector<SeriesStyle>& styles);
    void showNothing(const QString& reason);
    void setStep(int step);

Q_SIGNALS:
    void stepChosen(int step);

private:
    /// The position in the document at which each step of an answer starts, and then the position of its end.
    using StepPositions = std::vector<int>;

    void writeAnswer(QTextCursor cursor, const DecodeResult& decodeResult, const VariantOutput& answer);

    std::vector<StepPositions> positions_;
};

}  // namespace mantissa
