#pragma once

#include <QWidget>
#include <functional>

namespace mantissa {

/// In the plot's context menu, and on those keys while it has the focus.
void addPlotCommand(QWidget* plot, const QString& words, const QKeySequence& keys,
                    const std::function<void()>& command);

struct PlotExport {
    QString name;
    QWidget* card;  // What is copied.
    std::function<std::string()> csv;
    std::function<void(const QString&)> failed;
    /// Writes a PDF or else a PNG, and says whether it could. Without it, the card paints itself there.
    std::function<bool(const QString& path, bool asPdf)> savePicture{};
};

/// Copy, and Save as PNG, PDF or CSV.
void addExportCommands(QWidget* plot, const PlotExport& how);

}  // namespace mantissa
