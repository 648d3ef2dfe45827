#pragma once

#include <QListWidget>

#include "engine/data/data_summary.h"

namespace mantissa {

/// A grid of sample images as the model receives them, each captioned with its class.
class ImageGrid : public QListWidget {
    Q_OBJECT

public:
    ImageGrid();

    void setDataSummary(const DataSummary& dataSummary);
};

/// A scatter plot of samples that have two features. A marker's colour and shape show the target.
class ScatterPlot : public QWidget {
    Q_OBJECT

public:
    void setDataSummary(const DataSummary& dataSummary);

protected:
    void paintEvent(QPaintEvent* event) override;

private:
    std::vector<std::array<double, 3>> points_;  // x, y and the target.
    bool isClassification_ = false;
};

}  // namespace mantissa
