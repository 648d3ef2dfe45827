#include "widgets/save_dialog.h"

#include <QRegularExpression>

namespace mantissa {

QString askForFileName(QFileDialog& dialog) {
    dialog.setAcceptMode(QFileDialog::AcceptSave);
    while (dialog.exec() == QDialog::Accepted) {
        QString name = dialog.selectedFiles().value(0);
        // The dialog takes the end of "model v1.2" for a suffix, and adds none.
        const QStringList patterns = dialog.nameFilters().join(' ').split(QRegularExpression("[ ()]"));
        if (dialog.defaultSuffix().isEmpty() || patterns.contains("*." + QFileInfo(name).suffix(), Qt::CaseInsensitive))
            return name;
        name += '.' + dialog.defaultSuffix();
        if (!QFileInfo::exists(name)) return name;
        dialog.selectFile(name);  // It has not asked about overwriting this one.
    }
    return {};
}

void followFilterWithSuffix(QFileDialog& dialog) {
    QObject::connect(&dialog, &QFileDialog::filterSelected, &dialog, [&dialog](const QString& filter) {
        const QRegularExpressionMatch glob = QRegularExpression(R"(\(\*\.(\w+))").match(filter);
        if (glob.hasMatch()) dialog.setDefaultSuffix(glob.captured(1));
    });
}

std::vector<Path> filesInUse(const QWidget* widget) {
    const auto* const user = dynamic_cast<const InputFileUser*>(widget->window());
    return user == nullptr ? std::vector<Path>{} : user->filesInUse();
}

}  // namespace mantissa
