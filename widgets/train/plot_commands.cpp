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

bool paintInto(const QString& path, bool asPdf, QWidget* card) {
    if (!asPdf) {
        QPixmap picture(card->size() * 2);
        picture.setDevicePixelRatio(2);
        card->render(&picture);
        return picture.save(path, "PNG");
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

/// So that a later picture of ours may replace it.
bool signPng(const QString& path) {
    QImage picture(path, "PNG");
    picture.setText("Software", "Mantissa");
    return picture.save(path, "PNG");
}

void save(const PlotExport& how) {
    QFileDialog dialog(how.card, QObject::tr("Save Plot"), {},
                       qs(nameFiltersOf({FileKind::Png, FileKind::Pdf, FileKind::PlotTable})));
    dialog.setAcceptMode(QFileDialog::AcceptSave);
    // The dialog adds the suffix itself, so that it asks about overwriting the file that is really written.
    dialog.setDefaultSuffix("png");
    followFilterWithSuffix(dialog);
    dialog.selectFile(how.name);
    if (dialog.exec() != QDialog::Accepted) return;
    const QString path = dialog.selectedFiles().value(0), suffix = QFileInfo(path).suffix().toLower();
    try {
        const Path file = QFile::encodeName(path).toStdString();
        const auto isNamedAs = [&](FileKind kind) { return fileFormat(kind).hasExtension('.' + suffix.toStdString()); };
        if (isNamedAs(FileKind::PlotTable)) return OutputFile(file, FileKind::PlotTable).write(how.csv());
        const bool asPdf = isNamedAs(FileKind::Pdf);
        if (!asPdf && !isNamedAs(FileKind::Png)) refuse("{}: name a .png, .pdf or .csv file.", file.string());
        OutputFile(file, asPdf ? FileKind::Pdf : FileKind::Png, filesInUse(how.card)).writeWith([&](const Path& draft) {
            const QString name = QFile::decodeName(draft.c_str());
            const bool isSaved = how.savePicture ? how.savePicture(name, asPdf) : paintInto(name, asPdf, how.card);
            if (!isSaved || (!asPdf && !signPng(name))) refuse("cannot write it.");
        });
    } catch (const InputError& error) {
        how.failed(error.what());
    }
}

}  // namespace

void addPlotCommand(QWidget* plot, const QString& words, const QKeySequence& keys,
                    const std::function<void()>& command) {
    auto* action = new QAction(words, plot);
    action->setShortcut(keys);
    action->setShortcutContext(Qt::WidgetShortcut);
    QObject::connect(action, &QAction::triggered, plot, command);
    plot->addAction(action);
    plot->setContextMenuPolicy(Qt::ActionsContextMenu);
}

void addExportCommands(QWidget* plot, const PlotExport& how) {
    addPlotCommand(plot, QObject::tr("Copy Image"), QKeySequence::Copy,
                   [how] { QGuiApplication::clipboard()->setPixmap(how.card->grab()); });
    addPlotCommand(plot, QObject::tr("Save as PNG, PDF or CSV…"), {}, [how] { save(how); });
}

}  // namespace mantissa
