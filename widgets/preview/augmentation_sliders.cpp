#include "widgets/preview/augmentation_sliders.h"

#include "widgets/common/event_filters.h"
#include "widgets/common/labels.h"
#include "widgets/common/qt_strings.h"
#include "widgets/settings/field_text.h"

namespace mantissa {
namespace {

constexpr int kSteps = 200, kColumns = 3;

QString describeSetting(const AugmentationStrength& strength) {
    const auto brief = [](const Value& number) {
        return QString::number(number.number() + 0.0, 'g', 3).replace('-', u'−');
    };
    if (strength.setting.isNumber()) return brief(strength.setting);
    return brief(strength.setting.as<Value::List>().front()) + ", " + brief(strength.setting.as<Value::List>().back());
}

}  // namespace

AugmentationSliders::AugmentationSliders(EditorState& editor) : editor_(editor) {
    grid_->setContentsMargins(2, 0, 0, 0);
    grid_->setHorizontalSpacing(12);
    grid_->setVerticalSpacing(2);
    for (int column = 0; column < kColumns; ++column) grid_->setColumnStretch(column, 1);
}

void AugmentationSliders::setStrengths(const std::vector<AugmentationStrength>& strengths) {
    const auto isSame = [](const Row& row, const AugmentationStrength& strength) {
        return row.strength.layer == strength.layer && row.strength.key == strength.key;
    };
    if (!std::ranges::equal(rows_, strengths, isSame)) {
        dragged_.reset();
        for (const Row& row : std::exchange(rows_, {})) delete row.box;
        for (const AugmentationStrength& strength : strengths) addRow(strength);
    }
    setHidden(rows_.empty());
    for (size_t i = 0; i < rows_.size(); ++i) {
        Row& row = rows_[i];
        if (row.slider->isSliderDown()) continue;
        // A range that has been slid down to zero keeps its old proportions, to restore them when it is slid up again.
        if (strengths[i].amount() > 0 || row.strength.amount() == 0) row.strength = strengths[i];
        if (strengths[i].amount() > row.maxAmount) row.maxAmount = 2 * strengths[i].amount();
        const QSignalBlocker blocker(row.slider);
        row.slider->setValue(qRound(strengths[i].amount() / row.maxAmount * kSteps));
        row.value->setText(describeSetting(strengths[i]));
    }
}

void AugmentationSliders::addRow(const AugmentationStrength& strength) {
    const QString name = qs(strength.layer).section('/', -1) + ' ' + fieldLabel(strength.key).toLower();
    const size_t index = rows_.size();
    const Row& row =
        rows_.emplace_back(Row{strength, new QWidget, new QSlider(Qt::Horizontal), makeLabel({}, "faint")});
    row.box->setToolTip(plainToolTip(qs(strength.layer + ": " + strength.help)));
    row.slider->setObjectName(qs(strength.layer + '.' + strength.key));
    row.slider->setAccessibleName(name);
    row.slider->setRange(0, kSteps);
    row.value->setFixedWidth(fontMetrics().horizontalAdvance(strength.setting.isNumber() ? "0.0000" : "−0.000, 0.000"));
    ignoreWheelUnlessFocused(row.slider);
    auto* layout = new QHBoxLayout(row.box);
    layout->setContentsMargins(0, 0, 0, 0);
    layout->addWidget(makeLabel(fontMetrics().elidedText(name, Qt::ElideLeft, fontMetrics().height() * 10)));
    layout->addWidget(row.slider, 1);
    layout->addWidget(row.value);
    grid_->addWidget(row.box, static_cast<int>(index) / kColumns, static_cast<int>(index) % kColumns);
    connect(row.slider, &QSlider::valueChanged, this, [this, index] { onValueChanged(rows_[index]); });
    connect(row.slider, &QSlider::sliderReleased, this, [this] {
        if (const std::optional<AugmentationStrength> last = std::exchange(dragged_, std::nullopt)) commit(*last, 0);
        Q_EMIT moved();
    });
}

void AugmentationSliders::onValueChanged(Row& row) {
    AugmentationStrength wanted = row.strength;
    wanted.setting = row.strength.at(row.maxAmount * row.slider->value() / kSteps);
    row.value->setText(describeSetting(wanted));
    if (!row.slider->isSliderDown()) return commit(wanted, row.mergeId);
    dragged_ = wanted;
    Q_EMIT moved();
}

void AugmentationSliders::commit(const AugmentationStrength& strength, int64_t mergeId) {
    Q_EMIT editor_.editRequested(
        {fieldLabel(strength.key),
         [&](Project& edited) { edited.graph.findLayer(strength.layer)->config[strength.key] = strength.setting; },
         mergeId});
}

}  // namespace mantissa
