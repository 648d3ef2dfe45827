#pragma once

#include <QPushButton>

#include "engine/runs/run_log.h"
#include "widgets/common/labels.h"
#include "widgets/icons.h"

namespace mantissa {

/// Explains one event, beside the list of them: what happened, in which layer, and what to do. It offers to fix an
/// overflow.
class EventDetailsBar : public QFrame {
    Q_OBJECT

public:
    EventDetailsBar();

    void showDetails(const RunLog& run, const EventRecord& event, bool namesRun);

Q_SIGNALS:
    void fixRequested();
    void keepRequested();
    void dismissed();

private:
    GlyphLabel* glyph_ = new GlyphLabel(Glyph::Note);
    QLabel* title_ = makeLabel({}, "heading");
    QLabel* runName_ = makeParagraph({}, "faint");
    QLabel* explanation_ = makeParagraph({}, "");
    QPushButton* fix_ = new QPushButton(tr("Widen and Carry On"));
    QPushButton* keep_ = new QPushButton(tr("Keep as a Variant"));
};

}  // namespace mantissa
