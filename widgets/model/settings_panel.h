#pragma once

#include <QComboBox>
#include <QFormLayout>
#include <QScrollArea>
#include <QSpinBox>

#include "widgets/model/project_edit.h"
#include "widgets/parts.h"

namespace mantissa {

/// The project's data and training settings, and each variant's loss scaling.
class SettingsPanel : public QScrollArea {
    Q_OBJECT

public:
    SettingsPanel();

    void setProject(const Project& project);
    void showVariant(int index) { variants_->setCurrentIndex(index); }

Q_SIGNALS:
    void editRequested(const mantissa::ProjectEdit& edit);
    void dataRequested();

private:
    struct Count {
        const char* name;
        QString label;
        int min, max;
        std::function<int64_t()> get;
        std::function<void(Project&, int)> set;
    };

    QFormLayout* addSection(const QString& heading);
    QSpinBox* addCount(QFormLayout* form, const Count& count);
    void addScaling();
    void addTraining();
    void addData();
    size_t variantIndex() const { return std::max(0, variants_->currentIndex()); }
    const Variant& variant() const { return project_.variants.at(variantIndex()); }
    void refresh();

    Project project_{.variants = {Variant{}}};
    QVBoxLayout* sections_ = nullptr;
    QComboBox* variants_ = new QComboBox;
    std::vector<std::function<void()>> refreshers_;
};

}  // namespace mantissa
