#pragma once

#include <QFormLayout>
#include <QLineEdit>
#include <QPushButton>
#include <QScrollArea>
#include <QSpinBox>

#include "engine/data/data_summary.h"
#include "engine/training/records.h"
#include "widgets/common/card.h"
#include "widgets/common/labels.h"
#include "widgets/train/series_style.h"

namespace mantissa {

/// The predictions that one run, or its twin, made at its last validation.
struct PredictionSet {
    SeriesStyle style;
    const PredictionsRecord* record;
    const std::vector<float>* predicted;
};

/// Tries one input under each variant: a table's row whose cells can be edited, a picture, or a validation example.
class TrialCard : public Card {
    Q_OBJECT

public:
    TrialCard();

    /// `summary` is null if it is not that of the runs. Both must stay alive until the next call.
    void offer(const DataSummary* summary, std::vector<PredictionSet> sets);
    /// Each line is rich text.
    void showAnswers(const QStringList& lines);

Q_SIGNALS:
    /// The cells are by column name.
    void rowTried(const std::map<std::string, std::string>& cells);
    void pictureTried(const QString& path);

private:
    void showRow();
    void tryRow();
    void showValidationExample();
    void choosePicture();

    const DataSummary* data_ = nullptr;
    std::vector<PredictionSet> sets_;
    std::map<size_t, QLineEdit*> fields_;  // By the column's index in the preview. Empty unless the data is a table.

    QSpinBox* row_ = new QSpinBox;
    QPushButton* choosePicture_ = new QPushButton(tr("Choose a Picture…"));
    QLabel* picture_ = new QLabel;
    QLabel* caption_ = makeParagraph({});
    QLabel* answers_ = makeParagraph({}, "");
    QScrollArea* form_ = new QScrollArea;
};

}  // namespace mantissa
