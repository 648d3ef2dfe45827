#include "widgets/data/data_page.h"

#include <QProgressBar>

#include "widgets/common/controls.h"
#include "widgets/common/font_scaling.h"
#include "widgets/common/page_layout.h"
#include "widgets/common/qt_strings.h"
#include "widgets/data/source_menu.h"

namespace mantissa {
namespace {

constexpr size_t kMaxNotices = 4;

QString describeValidationSet(const DataSummary& dataSummary) {
    return dataSummary.validationRows > 0 ? DataPage::tr("%L1 to validate on").arg(dataSummary.validationRows)
                                          : DataPage::tr("none to validate on");
}

QStringList describeTextData(const DataSummary& dataSummary) {
    const Vocabulary& vocabulary = dataSummary.vocabulary;
    if (dataSummary.task == DataTask::NextCharacter)
        return {DataPage::tr("%L1 characters to train on").arg(dataSummary.trainingRows),
                describeValidationSet(dataSummary), DataPage::tr("%L1 different ones").arg(vocabulary.target.size())};
    return {DataPage::tr("%L1 sentence pairs to train on").arg(dataSummary.trainingRows),
            describeValidationSet(dataSummary),
            DataPage::tr("up to %L1 steps in, from %L2 characters")
                .arg(vocabulary.sourceLength)
                .arg(vocabulary.source.size()),
            DataPage::tr("up to %L1 steps out, from %L2").arg(vocabulary.targetLength).arg(vocabulary.target.size())};
}

QString describeData(const DataSummary& dataSummary) {
    if (dataSummary.kind == DataKind::Text) return describeTextData(dataSummary).join(" · ");
    if (!dataSummary.namedInputs.empty())
        return DataPage::tr("%1 of %2 to train on · %3")
            .arg(qs(counted(dataSummary.trainingRows, "row")), qs(joined(dataSummary.namedInputs)),
                 describeValidationSet(dataSummary));
    const QString sample = qs(
        joined(dataSummary.task == DataTask::Forecast ? withoutBatch(dataSummary.sample) : dataSummary.sample, " × "));
    const QString rows = dataSummary.holdsImages() ? DataPage::tr("%L1 images of %2 to train on")
                                                   : DataPage::tr("%L1 rows of %2 values to train on");
    QStringList parts{rows.arg(dataSummary.trainingRows).arg(sample), describeValidationSet(dataSummary),
                      DataPage::tr("inputs from %1").arg(qs(describe(dataSummary.inputs)))};
    if (dataSummary.task == DataTask::Classification) {
        parts
            << DataPage::tr("%L1 classes: %2").arg(dataSummary.classes.size()).arg(qs(shortList(dataSummary.classes)));
    } else if (dataSummary.task == DataTask::Forecast) {
        parts << DataPage::tr("a forecast of values from %1").arg(qs(describe(dataSummary.targets)));
    } else {
        parts << (dataSummary.task == DataTask::Regression
                      ? DataPage::tr("regression on targets from %1").arg(qs(describe(dataSummary.targets)))
                      : DataPage::tr("the target is the input"));
    }
    if (dataSummary.sampleWeights)
        parts << DataPage::tr("sample weights from %1").arg(qs(describe(*dataSummary.sampleWeights)));
    return parts.join(" · ");
}

}  // namespace

DataPage::DataPage(EditorState& editor) : editor_(editor) {
    fillCards();
    problem_->setObjectName("dataProblem");
    fixWidthInLines(panel_, 21);
    auto* right = new QVBoxLayout;
    right->setContentsMargins(0, 8, 0, 0);
    right->addWidget(problem_);
    right->addWidget(noticeCard_);
    right->addWidget(columnCard_, 1);
    right->addWidget(sampleCard_, 1);
    auto* source = new QWidget;
    auto* columns = new QHBoxLayout(source);
    columns->setContentsMargins(0, 0, 0, 0);
    columns->addWidget(panel_);
    columns->addLayout(right, 1);
    QVBoxLayout* layout = makePageLayout(this);
    layout->setSpacing(2);
    columns->setSpacing(10);
    layout->addLayout(makeHeading());
    layout->addWidget(summary_);
    layout->addWidget(views_, 1);
    auto* augmentation = new QWidget;
    (new QVBoxLayout(augmentation))->addWidget(preview_);
    augmentation->layout()->setContentsMargins(0, 8, 0, 0);
    views_->addWidget(source);
    views_->addWidget(augmentation);
    connect(switcher_, &QTabBar::currentChanged, views_, &QStackedWidget::setCurrentIndex);
    connect(&editor, &EditorState::analysisChanged, this, &DataPage::refresh);
    showDataSummary();
}

QLayout* DataPage::makeHeading() {
    auto* progress = new QProgressBar;
    progress->setRange(0, 0);
    progress->setFixedWidth(120);
    auto* stop = makeLink(tr("Cancel"), "stopReading");
    connect(stop, &QPushButton::clicked, this, &DataPage::stopRequested);
    auto* busy = new QHBoxLayout(readingIndicator_);
    busy->setContentsMargins(0, 0, 0, 0);
    for (QWidget* widget : std::initializer_list<QWidget*>{makeLabel(tr("Reading…"), "faint"), progress, stop})
        busy->addWidget(widget);
    QSizePolicy retainsSize = readingIndicator_->sizePolicy();
    retainsSize.setRetainSizeWhenHidden(true);
    readingIndicator_->setSizePolicy(retainsSize);
    title_->setMinimumWidth(1);
    summary_->setObjectName("dataSummary");
    auto* heading = new QHBoxLayout;
    heading->addWidget(title_, 1);
    heading->addWidget(readingIndicator_);
    switcher_->setObjectName("dataViews");
    switcher_->setDrawBase(false);
    switcher_->addTab(tr("Source"));
    switcher_->addTab(tr("Augmentation"));
    heading->addWidget(switcher_);
    return heading;
}

void DataPage::fillCards() {
    notices_->setObjectName("dataNotices");
    notices_->setTextInteractionFlags(Qt::TextSelectableByMouse);
    noticeCard_->setProperty("role", "notice");
    noticeCard_->body()->setContentsMargins(12, 8, 12, 8);
    noticeCard_->body()->addWidget(notices_);
    columnTable_->setSelectionMode(QAbstractItemView::SingleSelection);
    columnCard_->body()->addWidget(columnTable_);
    images_->setObjectName("pictures");
    images_->setAccessibleName(tr("Some of the images"));
    points_->setAccessibleName(tr("The samples as points"));
    placeholder_->setAlignment(Qt::AlignCenter);
    auto* views = new QHBoxLayout;
    for (QWidget* view : std::initializer_list<QWidget*>{cellTable_, points_, images_, placeholder_})
        views->addWidget(view, 1);
    sampleCard_->body()->addLayout(views);
}

void DataPage::showImageFiles(std::vector<Path> pictures) {
    preview_->showImageFiles(std::move(pictures));
    showPreview();
}

void DataPage::showEvent(QShowEvent*) {
    refresh();
}

void DataPage::refresh() {
    if (!isVisible()) return;
    const DataSpec& spec = editor_.project().data;
    title_->setText(spec.empty()     ? tr("No data yet")
                    : spec.generator ? tr("Generated: %1").arg(qs(kGenerators.of(*spec.generator)))
                                     : shortName(spec.path));
    readingIndicator_->setVisible(editor_.isReadingData());
    placeholder_->setText(
        spec.empty() ? tr("Drop a table, a text, an .npz file or a folder of images here, or choose one on the left.")
        : editor_.isReadingData() ? tr("Reading…")
                                  : tr("There is nothing to show."));
    if (shown_ == editor_.lastDataSummary()) return;
    shown_ = editor_.lastDataSummary();
    showDataSummary();
}

void DataPage::showDataSummary() {
    static const DataSummary none;
    const DataSummary& dataSummary = shown_ ? *shown_ : none;
    summary_->setText(shown_ && dataSummary.problem.empty() ? describeData(dataSummary) : "");
    problem_->setMessage(asSentence(dataSummary.problem));
    QStringList notices;
    for (const std::string& notice : dataSummary.notices) notices << qs(notice);
    notices_->setToolTip(plainToolTip(notices.mid(0, 40).join('\n')).replace('\n', "<br>"));
    if (dataSummary.notices.size() > kMaxNotices)
        notices =
            notices.mid(0, kMaxNotices - 1)
            << tr("%L1 more, which a run lists among its events.").arg(dataSummary.notices.size() - kMaxNotices + 1);
    notices_->setText(notices.join('\n'));
    noticeCard_->setHidden(notices.empty());

    columns_->setDataSummary(shown_);
    cells_->setDataSummary(shown_);
    images_->setDataSummary(dataSummary);
    points_->setDataSummary(dataSummary);
    for (QTableView* table : {columnTable_, cellTable_}) fitColumns(table);
    columnCard_->setHidden(dataSummary.columns.empty());
    columnCard_->setMaximumHeight(fontMetrics().height() * 2 * static_cast<int>(dataSummary.columns.size() + 2));
    cellTable_->setHidden(dataSummary.cells.empty());
    images_->setVisible(dataSummary.holdsImages());
    points_->setHidden(dataSummary.points.empty());
    placeholder_->setVisible(dataSummary.cells.empty() && !dataSummary.holdsImages());
}

}  // namespace mantissa
