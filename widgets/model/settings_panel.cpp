#include "widgets/model/settings_panel.h"

#include <QLineEdit>
#include <QPushButton>
#include <cmath>

#include "engine/training/trainer.h"

namespace mantissa {
namespace {

constexpr int kLargest = static_cast<int>(kMaxCount);

/// Empty for a schedule, or an optimizer that Mantissa lacks.
std::optional<double> learningRateOf(const Recipe& recipe) {
    try {
        return Settings(optimizerFields(recipe.optimizer.className), recipe.optimizer.config).real("learning_rate");
    } catch (const InputError&) {
        return std::nullopt;
    }
}

}  // namespace

SettingsPanel::SettingsPanel() {
    auto* content = new QWidget;
    sections_ = new QVBoxLayout(content);
    sections_->setContentsMargins(0, 0, 0, 0);
    sections_->setSpacing(10);
    addScaling();
    addTraining();
    addData();
    sections_->addStretch();
    setWidget(content);
    setWidgetResizable(true);
    setHorizontalScrollBarPolicy(Qt::ScrollBarAlwaysOff);
    setFocusPolicy(Qt::NoFocus);
    setFixedWidth(fontMetrics().height() * 19);
}

QFormLayout* SettingsPanel::addSection(const QString& heading) {
    auto* card = new Card(heading);
    auto* form = new QFormLayout;
    form->setContentsMargins(0, 4, 0, 6);
    form->setHorizontalSpacing(12);
    card->body()->addLayout(form);
    sections_->addWidget(card);
    return form;
}

QSpinBox* SettingsPanel::addCount(QFormLayout* form, const Count& count) {
    auto* box = new QSpinBox;
    box->setObjectName(count.name);
    box->setRange(count.min, count.max);
    box->setKeyboardTracking(false);
    form->addRow(count.label, box);
    refreshers_.emplace_back([box, count] {
        const QSignalBlocker notTheUser(box);
        box->setValue(static_cast<int>(std::min<int64_t>(count.get(), count.max)));
    });
    connect(box, &QSpinBox::valueChanged, this, [this, count](int value) {
        Q_EMIT editRequested({count.label, [=](Project& project) { count.set(project, value); }});
    });
    return box;
}

void SettingsPanel::addScaling() {
    QFormLayout* form = addSection(tr("Loss scaling"));
    variants_->setObjectName("scaledVariant");
    variants_->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Fixed);
    form->setFieldGrowthPolicy(QFormLayout::AllNonFixedFieldsGrow);
    form->addRow(tr("Variant"), variants_);
    connect(variants_, &QComboBox::currentIndexChanged, this, &SettingsPanel::refresh);
    const auto scalingOf = [this](Project& project) -> LossScaleSettings& {
        return project.variants.at(variantIndex()).lossScale;
    };

    auto* mode = new QComboBox;
    mode->setObjectName("scaleMode");
    mode->addItems({tr("Automatic"), tr("Dynamic"), tr("Fixed"), tr("Off")});  // In the order of LossScaleMode.
    form->addRow(tr("Mode"), mode);
    connect(mode, &QComboBox::activated, this, [this, scalingOf](int index) {
        Q_EMIT editRequested({tr("Loss scaling"),
                              [=](Project& project) { scalingOf(project).mode = static_cast<LossScaleMode>(index); }});
    });
    QSpinBox* initial = addCount(form, {"initialScale", tr("Initial scale"), -24, 64,
                                        [this] { return std::llround(std::log2(variant().lossScale.initial)); },
                                        [=](Project& project, int exponent) {
                                            LossScaleSettings& scaling = scalingOf(project);
                                            scaling.initial =
                                                std::clamp(std::ldexp(1.0, exponent), scaling.minimum, scaling.maximum);
                                        }});
    initial->setPrefix("2^");
    QSpinBox* growth = addCount(
        form, {"growthInterval", tr("Grows after"), 1, kLargest, [this] { return variant().lossScale.growthInterval; },
               [=](Project& project, int steps) { scalingOf(project).growthInterval = steps; }});
    growth->setSuffix(tr(" steps"));
    QLabel* effect = makeParagraph({});
    form->addRow(effect);

    refreshers_.emplace_back([=, this] {
        const LossScaler scaler = makeScaler(project_.graph, variant());
        const QString scale = qs(describeMagnitude(scaler.scale()));
        mode->setCurrentIndex(static_cast<int>(variant().lossScale.mode));
        initial->setEnabled(scaler.mode() != LossScaleMode::Off);
        growth->setEnabled(scaler.mode() == LossScaleMode::Dynamic);
        effect->setText(
            scaler.mode() == LossScaleMode::Dynamic ? tr("Starts at %1, and falls at each overflow.").arg(scale)
            : scaler.mode() == LossScaleMode::Fixed ? tr("Stays at %1. An overflow skips its step.").arg(scale)
            : variant().lossScale.mode == LossScaleMode::Auto ? tr("Off, as no layer computes in float16.")
                                                              : tr("An overflow ends the run."));
    });
}

void SettingsPanel::addTraining() {
    QFormLayout* form = addSection(tr("Training"));
    QLabel* optimizer = makeParagraph({}, "");
    form->addRow(tr("Optimizer"), optimizer);
    auto* rate = new QLineEdit;
    rate->setObjectName("learningRate");
    form->addRow(tr("Learning rate"), rate);
    connect(rate, &QLineEdit::editingFinished, this, [this, rate] {
        bool valid = false;
        const double value = rate->text().replace(',', '.').toDouble(&valid);
        if (!valid || !std::isfinite(value) || value < 0 || !rate->isModified()) return refresh();
        Q_EMIT editRequested(
            {tr("Learning rate"), [=](Project& project) { project.recipe.optimizer.config["learning_rate"] = value; }});
    });
    refreshers_.emplace_back([=, this] {
        optimizer->setText(qs(project_.recipe.optimizer.className));
        const std::optional<double> value = learningRateOf(project_.recipe);
        rate->setText(value ? QString::number(*value, 'g', 7) : "");
    });

    addCount(form, {"batchSize", tr("Batch size"), 1, kLargest, [this] { return project_.recipe.batchSize; },
                    [](Project& project, int rows) { project.recipe.batchSize = rows; }});
    const auto limit = [](int count) { return count == 0 ? std::nullopt : std::optional<int64_t>(count); };
    addCount(form, {"epochs", tr("Epochs"), 0, kLargest,
                    [this] { return project_.recipe.epochs.value_or(project_.recipe.steps ? 0 : 1); },
                    [=](Project& project, int count) { project.recipe.epochs = limit(count); }})
        ->setSpecialValueText(tr("No limit"));
    addCount(form, {"steps", tr("Steps"), 0, kLargest, [this] { return project_.recipe.steps.value_or(0); },
                    [=](Project& project, int count) { project.recipe.steps = limit(count); }})
        ->setSpecialValueText(tr("No limit"));
    addCount(form, {"seed", tr("Seed"), 0, kLargest, [this] { return project_.recipe.seed; },
                    [](Project& project, int seed) { project.recipe.seed = seed; }});
}

void SettingsPanel::addData() {
    QFormLayout* form = addSection(tr("Data"));
    auto* choose = new QPushButton;
    choose->setObjectName("chooseData");
    choose->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Fixed);
    form->addRow(tr("Source"), choose);
    connect(choose, &QPushButton::clicked, this, &SettingsPanel::dataRequested);
    refreshers_.emplace_back([this, choose] {
        const Path& path = project_.data.path;
        choose->setText(
            path.empty()
                ? tr("Choose…")
                : qs((path.has_filename() ? path : path.parent_path()).filename().string()).replace('&', "&&"));
        choose->setToolTip(plainToolTip(qs(path.string())));
    });
    QSpinBox* split =
        addCount(form, {"validationSplit", tr("Held out"), 0, 99,
                        [this] { return std::llround(100 * project_.data.validationSplit); },
                        [](Project& project, int percent) { project.data.validationSplit = percent / 100.0; }});
    split->setSuffix(" %");
    split->setSpecialValueText(tr("Its own test set, if any"));
}

void SettingsPanel::setProject(const Project& project) {
    project_ = project;
    const QSignalBlocker notTheUser(variants_);
    const int shown = std::min(static_cast<int>(variantIndex()), static_cast<int>(project.variants.size()) - 1);
    variants_->clear();
    for (const Variant& each : project.variants) variants_->addItem(qs(each.name));
    variants_->setCurrentIndex(shown);
    refresh();
}

void SettingsPanel::refresh() {
    for (const auto& refresher : refreshers_) refresher();
}

}  // namespace mantissa
