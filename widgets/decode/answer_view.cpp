#include "widgets/decode/answer_view.h"

#include <QTextTable>
#include <algorithm>

#include "engine/io/unicode.h"
#include "widgets/common/qt_strings.h"
#include "widgets/theme.h"

namespace mantissa {
namespace {

QTextCharFormat charFormat(const QColor& color, double pointSize) {
    QTextCharFormat format;
    format.setForeground(color);
    format.setFontPointSize(pointSize);
    return format;
}

/// Returns the text with line breaks that start no new paragraph.
QString inOneBlock(const std::u32string& text) {
    return qs(utf8(text)).replace('\n', QChar::LineSeparator);
}

}  // namespace

AnswerView::AnswerView() {
    setObjectName("answers");
    setAccessibleName(tr("What each variant writes"));
    setReadOnly(true);
    setUndoRedoEnabled(false);
    setFrameShape(QFrame::NoFrame);
    setTextInteractionFlags(Qt::TextSelectableByMouse | Qt::TextSelectableByKeyboard);
    connect(this, &QTextEdit::cursorPositionChanged, this, [this] {
        const int at = textCursor().position();
        for (const StepPositions& positions : positions_) {
            if (at >= positions.front() && at < positions.back())
                Q_EMIT stepChosen(static_cast<int>(std::ranges::upper_bound(positions, at) - positions.begin()) - 1);
        }
    });
}

void AnswerView::showNothing(const QString& reason) {
    positions_.clear();
    setExtraSelections({});
    clear();
    QTextCursor(document()).insertText(reason, charFormat(theme().faint, font().pointSizeF()));
}

void AnswerView::showAnswers(const DecodeResult& decodeResult, const std::vector<SeriesStyle>& styles) {
    showNothing({});
    const QSignalBlocker blocker(this);
    QTextTableFormat layout;
    layout.setBorder(0);
    layout.setCellPadding(4);
    layout.setColumnWidthConstraints(
        {QTextLength(QTextLength::FixedLength, 140), QTextLength(QTextLength::PercentageLength, 100)});
    QTextCursor whole(document());
    whole.beginEditBlock();  // Otherwise each character would lay the table out again.
    const QTextTable* table = whole.insertTable(static_cast<int>(styles.size()), 2, layout);
    for (size_t i = 0; i < styles.size(); ++i) {
        const QTextTableCell name = table->cellAt(static_cast<int>(i), 0);
        QTextCursor cursor = name.firstCursorPosition();
        QTextBlockFormat lowered;
        lowered.setTopMargin(decodeResult.isTranslation ? 4 : 0);
        cursor.setBlockFormat(lowered);
        cursor.insertText(styles[i].symbol() + ' ', charFormat(styles[i].color(), font().pointSizeF()));
        cursor.insertText(styles[i].name, charFormat(theme().text, font().pointSizeF()));
        writeAnswer(table->cellAt(static_cast<int>(i), 1).firstCursorPosition(), decodeResult, decodeResult.output(i));
    }
    whole.endEditBlock();
    moveCursor(QTextCursor::Start);
}

void AnswerView::writeAnswer(QTextCursor cursor, const DecodeResult& decodeResult, const VariantOutput& answer) {
    const double size = font().pointSizeF() + (decodeResult.isTranslation ? 5 : 0);
    const QTextCharFormat plain = charFormat(theme().text, size), note = charFormat(theme().faint, font().pointSizeF());
    QTextCharFormat marked = charFormat(theme().danger, size);
    marked.setBackground(theme().dangerTint);
    marked.setFontWeight(QFont::Bold);
    marked.setFontUnderline(true);
    if (!decodeResult.isTranslation)
        cursor.insertText(inOneBlock(decodeResult.prompt), charFormat(theme().accent, size));

    StepPositions positions;
    for (size_t step = 0; step < answer.steps.size(); ++step) {
        const std::u32string written = answer.textOfStep(step);
        positions.push_back(cursor.position());
        if (answer.firstMismatch && answer.firstMismatch->position == step) {
            cursor.insertText(qs(answer.firstMismatch->variantChoice.label), marked);
            if (written.ends_with(U'\n')) cursor.insertText(inOneBlock(U"\n"), plain);
        } else {
            cursor.insertText(inOneBlock(written), plain);
        }
    }
    positions.push_back(cursor.position());
    positions_.push_back(std::move(positions));

    QStringList notes;
    if (answer.firstMismatch) notes << qs(describe(*answer.firstMismatch));
    if (answer.hitNonFinite) notes << tr("It stops here, since its next scores are not finite.");
    if (decodeResult.isComplete && &answer != &decodeResult.twin && answer.ids() == decodeResult.twin.ids())
        notes << tr("The same as the twin.");
    if (notes.isEmpty()) return;
    cursor.insertBlock({}, note);
    cursor.insertText(notes.join(' '), note);
}

void AnswerView::setStep(int step) {
    QList<ExtraSelection> selections;
    const auto select = [&](int first, int end) -> QTextCharFormat& {
        QTextCursor cursor(document());
        cursor.setPosition(first);
        cursor.setPosition(end, QTextCursor::KeepAnchor);
        return selections.emplace_back(ExtraSelection{cursor, {}}).format;
    };
    for (const StepPositions& positions : positions_) {
        if (step + 1 >= std::ssize(positions)) continue;
        select(positions[step], positions[step + 1]).setBackground(blend(theme().card, theme().accent, 0.2));
        select(positions[step + 1], positions.back()).setForeground(blend(theme().card, theme().text, 0.45));
    }
    setExtraSelections(selections);
}

}  // namespace mantissa
