#pragma once

#include <QWidget>

#include "engine/project/editing/project_analysis.h"

namespace mantissa {

/// The memory that each variant needs to train, as stacked bars on one scale.
class MemoryBars : public QWidget {
    Q_OBJECT

public:
    MemoryBars() { setSizePolicy(QSizePolicy::Preferred, QSizePolicy::Fixed); }

    void setAnalysis(const ProjectAnalysis& analysis);
    QSize sizeHint() const override;

protected:
    void paintEvent(QPaintEvent* event) override;

private:
    struct Bar {
        QString name;
        Format format;
        MemoryUse use;
    };

    int barPitch() const { return fontMetrics().height() * 2; }

    std::vector<Bar> bars_;
};

}  // namespace mantissa
