#include "widgets/model/problem_list.h"

#include <QPushButton>
#include <algorithm>

#include "widgets/common/controls.h"
#include "widgets/common/event_filters.h"
#include "widgets/common/qt_strings.h"
#include "widgets/icons.h"

namespace mantissa {
namespace {

constexpr size_t kMaxRows = 20;

}  // namespace

class ProblemList::Row final : public QWidget {
public:
    Row() {
        auto* layout = new QHBoxLayout(this);
        layout->setContentsMargins(0, 0, 0, 0);
        layout->addWidget(glyph, 0, Qt::AlignTop);
        layout->addLayout(flow_, 1);
        auto* buttons = new QHBoxLayout;
        buttons->addWidget(show, 0, Qt::AlignTop);
        buttons->addWidget(fix, 0, Qt::AlignTop);
        buttons->addStretch();
        flow_->addWidget(message, 1);
        flow_->addLayout(buttons);
        ignoreSecondClick(fix);
        glyph->setFixedSize(16, 28);
        message->setTextInteractionFlags(Qt::TextSelectableByMouse);
    }

    void display(const Problem& problem, const Project& project) {
        const std::array glyphs{Glyph::Error, Glyph::Warning, Glyph::Note};
        const QStringList severities{tr("Error"), tr("Warning"), tr("Note")};
        glyph->setGlyph(glyphs.at(static_cast<size_t>(problem.severity)));
        glyph->setAccessibleName(severities.at(static_cast<int>(problem.severity)));
        const QString variantPrefix =
            problem.variant ? tr("In “%1”: ").arg(qs(project.variants[*problem.variant].name)) : "";
        message->setText(variantPrefix.isEmpty() ? asSentence(problem.message) : variantPrefix + qs(problem.message));
        show->setVisible(!problem.layers.empty());
        fix->setVisible(problem.fix != nullptr);
        fix->setText(qs(problem.fixTitle).replace('&', "&&"));
        fix->setObjectName("fix:" + qs(problem.fixTitle));
    }

    GlyphLabel* glyph = new GlyphLabel(Glyph::Note);
    QLabel* message = makeParagraph({}, "");
    QPushButton* show = makeLink(tr("Show"));
    QPushButton* fix = new QPushButton;

protected:
    void resizeEvent(QResizeEvent*) override {
        constexpr int kLinesForButtonsBeside = 36;
        const bool isNarrow = width() < kLinesForButtonsBeside * fontMetrics().height();
        flow_->setDirection(isNarrow ? QBoxLayout::TopToBottom : QBoxLayout::LeftToRight);
    }

private:
    QBoxLayout* flow_ = new QHBoxLayout;
};

ProblemList::ProblemList(EditorState& editor) : Card(tr("Problems")), editor_(editor) {
    setObjectName("problems");
    counts_->setObjectName("problemTally");
    counts_->setMinimumWidth(1);
    header()->addWidget(counts_, 1);
    auto* content = new QWidget;
    list_ = new QVBoxLayout(content);
    list_->setContentsMargins(0, 0, 0, 0);
    list_->setSpacing(5);
    list_->addStretch();
    auto* scroller = new QScrollArea;
    scroller->setWidget(content);
    scroller->setWidgetResizable(true);
    scroller->setHorizontalScrollBarPolicy(Qt::ScrollBarAlwaysOff);
    scroller->setFocusPolicy(Qt::NoFocus);
    scroller->setMinimumHeight(1);
    body()->addWidget(scroller, 1);
    connect(&editor, &EditorState::analysisChanged, this, &ProblemList::refresh);
}

void ProblemList::refresh() {
    const std::vector<Problem>& problems = editor_.analysis().problems;
    for (size_t i = rows_.size(); i < std::min(problems.size(), kMaxRows); ++i) {
        Row* row = rows_.emplace_back(new Row);
        list_->insertWidget(static_cast<int>(i), row);
        connect(row->show, &QPushButton::clicked, this, [this, i] { selectLayersOf(i); });
        connect(row->fix, &QPushButton::clicked, this, [this, i] { applyFix(i); });
    }
    for (size_t i = 0; i < rows_.size(); ++i) {
        rows_[i]->display(i < problems.size() ? problems[i] : Problem{}, editor_.project());
        rows_[i]->setVisible(i < problems.size());
    }
    QStringList parts;
    const auto count = [&](Severity severity, const QString& one, const QString& many) {
        const auto found = std::ranges::count(problems, severity, &Problem::severity);
        if (found > 0) parts << (found == 1 ? one : many.arg(found));
    };
    count(Severity::Error, tr("1 error"), tr("%1 errors"));
    count(Severity::Warning, tr("1 warning"), tr("%1 warnings"));
    if (parts.empty())
        parts << (editor_.project().graph.nodes.empty() ? tr("None yet")
                  : editor_.isReadingData()             ? tr("None so far")
                                                        : tr("None: ready to run"));
    count(Severity::Note, tr("1 note"), tr("%1 notes"));
    if (problems.size() > kMaxRows) parts << tr("the first %1 are listed").arg(kMaxRows);
    if (editor_.isReadingData()) parts << tr("reading the data…");
    counts_->setText(parts.join(" · "));
}

void ProblemList::selectLayersOf(size_t index) {
    const Problem problem = editor_.analysis().problems.at(index);
    if (problem.variant) editor_.showVariant(*problem.variant);
    editor_.selectLayers(problem.layers);
}

void ProblemList::applyFix(size_t index) {
    const Problem problem = editor_.analysis().problems.at(index);
    if (problem.variant) editor_.showVariant(*problem.variant);
    Q_EMIT editor_.editRequested({qs(problem.fixTitle), problem.fix});
}

}  // namespace mantissa
