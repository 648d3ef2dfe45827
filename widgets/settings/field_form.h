#pragma once

#include <QVBoxLayout>
#include <QWidget>
#include <functional>

#include "engine/model/config_schema.h"

namespace mantissa {

/// A form with an editor for each Field, whose object name is the field's key. Numbers take effect as they are typed,
/// and text when editing finishes. An invalid entry is explained below its editor, and is not applied.
class FieldForm : public QWidget {
    Q_OBJECT

public:
    /// Applies a value, where null means the default. It may throw InputError to reject it. See ProjectEdit::mergeId.
    using Setter = std::function<void(const std::string& key, const Value& value, int64_t mergeId)>;

    enum class Help { InToolTips, Shown };

    FieldForm(Setter set, Help help);

    /// Shows the fields that have help text. `subject` identifies what is being edited, and when it changes, any
    /// unfinished typing is dropped.
    void showFields(const Fields& fields, const Config& config, const std::string& subject = {});

Q_SIGNALS:
    void rowsChanged();

private:
    class Row;

    Row* rowFor(const Field& field);

    Setter set_;
    Help help_;
    std::string subject_;
    QVBoxLayout* layout_ = new QVBoxLayout(this);
    std::vector<Row*> shown_;
    /// Rows are hidden and reused, never deleted, since one may be emitting a signal when it has to go.
    std::map<std::string, Row*> rowCache_;
};

/// Sets a key, or removes it if the value is null.
void setOrErase(Config& config, const std::string& key, const Value& value);

}  // namespace mantissa
