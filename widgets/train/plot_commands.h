#pragma once

#include <QWidget>
#include <functional>

namespace mantissa {

/// Adds a command to the plot's context menu. Its shortcut works while the plot has the focus.
QAction* addPlotCommand(QWidget* plot, const QString& text, const QKeySequence& shortcut,
                        const std::function<void()>& command);

/// Describes how a plot is copied and saved.
struct PlotExport {
    QString name;
    QWidget* card;  // The widget whose image is copied.
    std::function<std::string()> csv;
    std::function<void(const QString&)> failed;
    /// Writes a PDF or a PNG, and returns whether that succeeded. If it is not set, `card` is rendered to the file.
    std::function<bool(const QString& path, bool asPdf)> saveImage{};
};

/// Adds the commands Copy Image and Save as PNG, PDF or CSV.
void addExportCommands(QWidget* plot, const PlotExport& options);

}  // namespace mantissa
