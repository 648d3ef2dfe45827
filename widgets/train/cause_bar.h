#pragma once

#include <QPushButton>

#include "engine/runs/run_log.h"
#include "widgets/common/labels.h"
#include "widgets/icons.h"

namespace mantissa {

/// One event in full: what happened, where, what it means, and a button where something can be done.
class CauseBar : public QFrame {
    Q_OBJECT

public:
    CauseBar();

    /// `othersGoOn` says whether runs beside it are still training.
    void showCause(const RunLog& run, const EventRecord& event, bool othersGoOn);

Q_SIGNALS:
    void fixRequested();
    void keepRequested();
    void dismissed();

private:
    GlyphLabel* glyph_ = new GlyphLabel(Glyph::Note);
    QLabel* title_ = makeLabel({}, "heading");
    QLabel* facts_ = makeElidedLabel({}, "faint");
    QLabel* words_ = makeParagraph({}, "");
    QPushButton* fix_ = new QPushButton(tr("Widen and Carry On"));
    QPushButton* keep_ = new QPushButton(tr("Keep as a Variant"));
};

}  // namespace mantissa
