#pragma once

#include <QMenu>

#include "engine/project/data_spec.h"

namespace mantissa {

/// The menu of data sources: a file, a folder of images or a generated data set.
class SourceMenu : public QMenu {
    Q_OBJECT

public:
    SourceMenu(const QString& title, QWidget* parent);

Q_SIGNALS:
    void chosen(const mantissa::DataSpec& source);
};

// These return an empty path if the user cancels.
Path askForDataFile(QWidget* parent);
Path askForDataFolder(QWidget* parent);

/// Returns the last component of a file's or folder's path.
QString shortName(const Path& path);

}  // namespace mantissa
