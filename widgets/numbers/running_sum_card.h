#pragma once

#include <QComboBox>
#include <QLineEdit>
#include <QSpinBox>
#include <QTimer>

#include "engine/numerics/running_sum.h"
#include "widgets/train/step_plot.h"

namespace mantissa {

/// Animates a running sum in a narrow format under nearest rounding, beside the exact sum, stochastic rounding and
/// Kahan summation.
class RunningSumCard : public StepPlot {
    Q_OBJECT

public:
    RunningSumCard();

    /// Sets the formats that the user may choose from.
    void setFormats(const std::vector<Format>& formats);
    bool hasFormat(Format format) const { return std::ranges::count(formats_, format) > 0; }
    /// Unless it `plays`, it shows only the sum's terms, so that a learner can predict the total.
    void setSum(Format format, const QString& start, const QString& addend, int times, bool plays);

protected:
    void showEvent(QShowEvent* event) override;
    void changeEvent(QEvent* event) override;

private:
    Format format() const { return formats_.at(std::max(0, format_->currentIndex())); }
    void play();
    void advance();
    void showOutcome(const RunningSum& sum);

    std::vector<Format> formats_{kBfloat16};
    std::optional<RunningSum> sum_;
    bool isWaiting_ = false;  // It has been set, and not yet played.
    QLineEdit* start_ = new QLineEdit("0");
    QLineEdit* addend_ = new QLineEdit("0.01");
    QSpinBox* count_ = new QSpinBox;
    QComboBox* format_ = new QComboBox;
    QLabel* legend_ = makeParagraph({}, "");
    QLabel* outcome_ = makeParagraph({});
    QTimer timer_;
};

}  // namespace mantissa
