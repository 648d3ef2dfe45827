#include "widgets/predict/trial_card.h"

#include <QFileDialog>
#include <QImageReader>

#include "engine/diagnostics/findings.h"
#include "engine/runs/comparison/text_tables.h"
#include "widgets/common/controls.h"
#include "widgets/common/qt_strings.h"

namespace mantissa {
namespace {

/// Whether the model's inputs are pixels from 0 to 255, as a picture's file gives them.
bool takesPictures(const DataSummary& data) {
    return data.kind == DataKind::Images || (data.holdsImages() && data.inputs.allIntegers && data.inputs.highest > 1);
}

bool takesOneRow(const DataSummary& data) {
    return data.kind == DataKind::Table && data.task != DataTask::Forecast && data.cells.size() > 1;
}

ColumnSummary::Role roleOf(const DataSummary& data, const std::string& column) {
    const auto found = std::ranges::find(data.columns, column, &ColumnSummary::name);
    return found == data.columns.end() ? ColumnSummary::Role::Unused : found->role;
}

}  // namespace

TrialCard::TrialCard() : Card(tr("Try it")) {
    setWidgetNames(row_, "triedRow", tr("The row to try"));
    setWidgetNames(answers_, "trialAnswers", tr("Each variant's answer"));
    caption_->setObjectName("trialCaption");
    choosePicture_->setObjectName("choosePicture");
    answers_->setTextFormat(Qt::RichText);
    answers_->setTextInteractionFlags(Qt::TextSelectableByMouse);
    row_->setKeyboardTracking(false);
    form_->setWidgetResizable(true);
    form_->setHorizontalScrollBarPolicy(Qt::ScrollBarAlwaysOff);
    form_->setFocusPolicy(Qt::NoFocus);
    header()->addStretch();
    header()->addWidget(row_);
    body()->setSpacing(8);
    for (QWidget* widget : std::initializer_list<QWidget*>{picture_, caption_, answers_, choosePicture_})
        body()->addWidget(widget);
    body()->addWidget(form_, 1);
    connect(row_, &QSpinBox::valueChanged, this, &TrialCard::showRow);
    connect(choosePicture_, &QPushButton::clicked, this, &TrialCard::choosePicture);
}

void TrialCard::offer(const DataSummary* summary, std::vector<PredictionSet> sets) {
    data_ = summary;
    sets_ = std::move(sets);
    fields_.clear();
    auto* content = new QWidget;
    auto* form = new QFormLayout(content);
    form->setContentsMargins(0, 0, 4, 0);
    form->setRowWrapPolicy(QFormLayout::WrapLongRows);
    for (size_t i = 0; summary != nullptr && takesOneRow(*summary) && i < summary->cells.front().size(); ++i) {
        const std::string& column = summary->cells.front()[i];
        if (roleOf(*summary, column) != ColumnSummary::Role::Feature) continue;
        QLineEdit* const field = fields_[i] = new QLineEdit;
        field->setObjectName("cell:" + qs(column));
        field->setAccessibleName(qs(column));
        form->addRow(makeLabel(qs(column)), field);
        connect(field, &QLineEdit::textEdited, this, [this] {
            caption_->setText(tr("Your own row."));
            tryRow();
        });
    }
    form_->setWidget(content);
    content->setAutoFillBackground(false);
    choosePicture_->setVisible(summary != nullptr && takesPictures(*summary));

    const size_t rows = !fields_.empty() ? summary->cells.size() - 1
                        : sets_.empty()  ? 0
                                         : sets_.front().record->examples.size();
    const QSignalBlocker blocker(row_);
    row_->setPrefix(fields_.empty() ? tr("Example ") : tr("Row "));
    row_->setRange(1, std::max(1, static_cast<int>(rows)));
    row_->setVisible(rows > 0);
    showRow();
}

void TrialCard::showRow() {
    picture_->hide();
    if (fields_.empty()) return showValidationExample();
    const std::vector<std::string>&headings = data_->cells.front(), &cells = data_->cells.at(row_->value());
    caption_->setText(tr("Change a cell to try a row of your own."));
    for (size_t i = 0; i < std::min(headings.size(), cells.size()); ++i) {
        if (fields_.contains(i)) fields_[i]->setText(qs(cells[i]));
        if (roleOf(*data_, headings[i]) != ColumnSummary::Role::Target) continue;
        bool isNumber = false;
        const double number = qs(cells[i]).toDouble(&isNumber);
        const std::string actual =
            isNumber && data_->task == DataTask::Regression ? describeQuantity(number) : cells[i];
        caption_->setText(tr("Its actual %1 is %2. ").arg(qs(headings[i]), qs(actual)) + caption_->text());
    }
    tryRow();
}

void TrialCard::tryRow() {
    std::map<std::string, std::string> cells;
    for (const auto& [column, field] : fields_) cells[data_->cells.front()[column]] = field->text().toStdString();
    Q_EMIT rowTried(cells);
}

void TrialCard::showValidationExample() {
    caption_->clear();
    QStringList lines;
    const auto example = static_cast<size_t>(row_->value() - 1);
    for (const PredictionSet& set : sets_) {
        const PredictionsRecord& record = *set.record;
        if (record.examples != sets_.front().record->examples) continue;
        caption_->setText(
            tr("For %1, the actual answer is %2.")
                .arg(qs(record.examples.at(example)), qs(describePrediction(record, record.targets, example))));
        lines << set.style.label(set.style.name + ": ") + "<b>" +
                     qs(describePrediction(record, *set.predicted, example)).toHtmlEscaped() + "</b>";
    }
    showAnswers(lines);
}

void TrialCard::choosePicture() {
    const QString path = QFileDialog::getOpenFileName(this, tr("Choose a Picture"), {},
                                                      tr("Pictures (*.png *.jpg *.jpeg *.bmp);;All files (*)"));
    if (path.isEmpty()) return;
    const int side = 8 * fontMetrics().height();
    QImageReader reader(path);
    reader.setAutoTransform(true);
    reader.setScaledSize(reader.size().scaled(side, side, Qt::KeepAspectRatio));
    picture_->setPixmap(QPixmap::fromImage(reader.read()));
    picture_->show();
    caption_->setText(QFileInfo(path).fileName());
    Q_EMIT pictureTried(path);
}

void TrialCard::showAnswers(const QStringList& lines) {
    answers_->setText(lines.join("<br>"));
}

}  // namespace mantissa
