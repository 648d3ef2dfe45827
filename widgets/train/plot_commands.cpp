#include "widgets/train/plot_commands.h"

#include <QAction>
#include <QClipboard>
#include <QFileDialog>
#include <QGuiApplication>
#include <QPainter>
#include <QPdfWriter>

#include "engine/io/output_file.h"
#include "engine/support/error.h"
#include "widgets/common/qt_strings.h"
#include "widgets/save_dialog.h"

namespace mantissa {
namespace {

bool renderToFile(const QString& path, bool asPdf, QWidget* card) {
    if (!asPdf) {
        QPixmap image(card->size() * 2);
        image.setDevicePixelRatio(2);
        card->render(&image);
        return image.save(path, "PNG");
    }
    QPdfWriter writer(path);
    writer.setResolution(card->logicalDpiX());
    writer.setPageSize(
        QPageSize(QSizeF(card->size()) / card->logicalDpiX(), QPageSize::Inch, {}, QPageSize::ExactMatch));
    writer.setPageMargins({});
    QPainter painter;
    if (!painter.begin(&writer)) return false;
    card->render(&painter);
    return painter.end();
}

/// Marks the PNG as written by Mantissa, which allows a later export to overwrite it.
bool addSoftwareTag(const QString& path) {
    QImage image(path, "PNG");
    image.setText("Software", "Mantissa");
    return image.save(path, "PNG");
}

void save(const PlotExport& options) {
    QFileDialog dialog(options.card, QObject::tr("Save Plot"), {},
                       qs(nameFiltersOf({FileKind::Png, FileKind::Pdf, FileKind::PlotTable})));
    dialog.setAcceptMode(QFileDialog::AcceptSave);
    // The dialog adds the suffix itself, so that it asks about overwriting the file that is really written.
    dialog.setDefaultSuffix("png");
    followFilterWithSuffix(dialog);
    dialog.selectFile(options.name);
    if (dialog.exec() != QDialog::Accepted) return;
    const QString path = dialog.selectedFiles().value(0), suffix = QFileInfo(path).suffix().toLower();
    try {
        const Path file = QFile::encodeName(path).toStdString();
        const auto isNamedAs = [&](FileKind kind) { return fileFormat(kind).hasExtension('.' + suffix.toStdString()); };
        if (isNamedAs(FileKind::PlotTable)) return OutputFile(file, FileKind::PlotTable).write(options.csv());
        const bool asPdf = isNamedAs(FileKind::Pdf);
        if (!asPdf && !isNamedAs(FileKind::Png)) refuse("{}: name a .png, .pdf or .csv file.", file.string());
        OutputFile(file, asPdf ? FileKind::Pdf : FileKind::Png, filesInUse(options.card))
            .writeWith([&](const Path& temporary) {
                const QString name = QFile::decodeName(temporary.c_str());
                const bool isSaved =
                    options.saveImage ? options.saveImage(name, asPdf) : renderToFile(name, asPdf, options.card);
                if (!isSaved || (!asPdf && !addSoftwareTag(name))) refuse("cannot write it.");
            });
    } catch (const InputError& error) {
        options.failed(error.what());
    }
}

}  // namespace

QAction* addPlotCommand(QWidget* plot, const QString& text, const QKeySequence& shortcut,
                        const std::function<void()>& command) {
    auto* action = new QAction(text, plot);
    action->setShortcut(shortcut);
    action->setShortcutContext(Qt::WidgetShortcut);
    action->setShortcutVisibleInContextMenu(true);
    QObject::connect(action, &QAction::triggered, plot, command);
    plot->addAction(action);
    plot->setContextMenuPolicy(Qt::ActionsContextMenu);
    return action;
}

void addExportCommands(QWidget* plot, const PlotExport& options) {
    addPlotCommand(plot, QObject::tr("Copy Image"), QKeySequence::Copy,
                   [options] { QGuiApplication::clipboard()->setPixmap(options.card->grab()); });
    addPlotCommand(plot, QObject::tr("Save as PNG, PDF or CSV…"), {}, [options] { save(options); });
}

}  // namespace mantissa
