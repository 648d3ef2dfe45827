#pragma once

#include <QMenu>

#include "engine/project/data_spec.h"

namespace mantissa {

/// The ways to come by data: a file, a folder or a generated set.
class SourceMenu : public QMenu {
    Q_OBJECT

public:
    SourceMenu(const QString& title, QWidget* parent);

Q_SIGNALS:
    void chosen(const mantissa::DataSpec& source);
};

// Each is empty if the user gives up.
Path askForDataFile(QWidget* parent);
Path askForDataFolder(QWidget* parent);

/// A file's or folder's own name.
QString shortName(const Path& path);

}  // namespace mantissa
