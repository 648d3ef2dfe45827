#include "widgets/train/verdict_bar.h"

#include <QHBoxLayout>

#include "engine/diagnostics/verdict/verdict_message.h"
#include "engine/runs/run_verdict.h"
#include "widgets/common/labels.h"
#include "widgets/common/qt_strings.h"
#include "widgets/theme.h"

namespace mantissa {

VerdictBar::VerdictBar() : text_(makeParagraph({}, "")) {
    text_->setObjectName("verdict");
    text_->setAccessibleName(tr("Verdict"));
    text_->setTextFormat(Qt::RichText);
    text_->setTextInteractionFlags(Qt::TextSelectableByMouse);
    auto* row = new QHBoxLayout(this);
    row->setContentsMargins(0, 0, 0, 0);
    row->addWidget(text_);
    hide();
}

void VerdictBar::showRuns(std::span<const RunLog> runs, std::span<const SeriesStyle> styles) {
    QStringList lines, tips;
    for (size_t i = 0; i < runs.size(); ++i) {
        if (runs[i].totals.status == RunStatus::Running) continue;
        const Evidence evidence = evidenceOf(runs[i]);
        const Verdict verdict = judge(evidence);
        const QColor color = verdict.safety == Safety::Unsafe ? theme().danger
                             : verdict.safety == Safety::Safe ? theme().text
                                                              : theme().warning;
        // The message begins with the safety as a word.
        const QString message = qs(verdict.message);
        const qsizetype word = std::ssize(kSafeties.of(verdict.safety));
        lines << styles[i].label(styles[i].name) + QString(" &nbsp;<b style='color:%1'>").arg(color.name()) +
                     message.left(word) + "</b>" + message.mid(word).toHtmlEscaped();
        if (const std::string divergence = describeDivergence(evidence); !divergence.empty())
            tips << styles[i].name + ": " + qs(divergence);
    }
    text_->setText(lines.join("<br>"));
    text_->setToolTip(tips.isEmpty() ? "" : plainToolTip(tips.join('\n')));
    setVisible(!lines.isEmpty());
}

}  // namespace mantissa
