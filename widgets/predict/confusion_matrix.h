#pragma once

#include <QWidget>

#include "engine/training/records.h"
#include "widgets/train/series_style.h"

namespace mantissa {

/// How often each class was predicted for each actual class. Of many classes it shows the most frequent.
class ConfusionMatrix : public QWidget {
    Q_OBJECT

public:
    static constexpr size_t kMaxClasses = 30;

    /// `predicted` is the record's `own` or its `twin`.
    ConfusionMatrix(const PredictionsRecord& record, const std::vector<float>& predicted, SeriesStyle style);

    std::string csv() const;

protected:
    bool event(QEvent* event) override;
    void paintEvent(QPaintEvent* event) override;

private:
    QRectF gridArea() const;
    QRectF cellRect(int actual, int predicted) const;
    int64_t countAt(int actual, int predicted) const { return counts_[actual * names_.size() + predicted]; }
    void drawLabels(QPainter& painter) const;

    SeriesStyle style_;
    QStringList names_;
    std::vector<int64_t> counts_;
    std::vector<int64_t> totals_;  // Of each actual class, whatever was predicted.
    size_t allClasses_ = 0;
};

}  // namespace mantissa
