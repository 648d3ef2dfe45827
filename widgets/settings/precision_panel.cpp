#include "widgets/settings/precision_panel.h"

#include <algorithm>

#include "engine/diagnostics/skip_cause.h"
#include "engine/model/frameworks/framework_rules.h"
#include "engine/project/loss_scale_config.h"
#include "widgets/common/event_filters.h"
#include "widgets/common/qt_strings.h"
#include "widgets/model/graph_edits.h"
#include "widgets/model/policy_dialog.h"
#include "widgets/model/policy_menu.h"
#include "widgets/settings/memory_bars.h"

namespace mantissa {
namespace {

QString describeScaling(const Variant& variant, const LossScaler& scaler) {
    const bool isIdeal = variant.policies.framework == Framework::Ideal;
    const QString scale = qs(describeMagnitude(scaler.scale()));
    if (scaler.mode() == LossScaleMode::Dynamic)
        return PrecisionPanel::tr("Starts at %1, and falls at each overflow.").arg(scale);
    if (scaler.mode() == LossScaleMode::Fixed)
        return variant.policies.framework != Framework::Keras
                   ? PrecisionPanel::tr("Stays at %1. An overflow skips its step.").arg(scale)
                   : PrecisionPanel::tr("Stays at %1. Keras skips no step, so an overflow ends the run.").arg(scale);
    if (variant.lossScale.mode != LossScaleMode::Auto) return PrecisionPanel::tr("An overflow ends the run.");
    return isIdeal ? PrecisionPanel::tr("Off, as every layer has float32's range.")
                   : PrecisionPanel::tr("Off, as the model's policy is not mixed_float16.");
}

}  // namespace

QStringList updateModeTitles() {
    return {PrecisionPanel::tr("Nearest rounding"), PrecisionPanel::tr("Stochastic rounding"),
            PrecisionPanel::tr("Kahan summation")};
}

PrecisionPanel::PrecisionPanel(EditorState& editor) : SettingsPanel(editor) {
    addVariant();
    addLossScaling();
    addMemory();
}

void PrecisionPanel::addVariant() {
    QFormLayout* form = addSection(tr("Variant"));
    addVariantButtons(form);
    FieldForm* name = addFields(form, [this](Project& edited, const std::string&, const Value& value) {
        const std::string wanted = edited.variants.at(variantIndex()).name =
            value.isNull() ? "" : value.as<std::string>();
        if (wanted.empty() || std::ranges::count(edited.variants, wanted, &Variant::name) > 1)
            refuse("each variant needs a name of its own.");
    });
    auto* policy = new QPushButton;
    policy->setObjectName("modelPolicy");
    addFormRow(form, tr("Policy"), policy);
    connect(policy, &QPushButton::clicked, this, [this, policy] {
        GraphEdits(editor()).chooseModelPolicy(policy, policy->mapToGlobal(policy->rect().bottomLeft()));
    });
    onRefresh([this, name, policy] {
        name->showFields({{"variant_name", FieldKind::Text, nullptr, "Its name in plots and on the command line."}},
                         {{"variant_name", variant().name}}, std::to_string(variantIndex()));
        policy->setText(qs(variant().policies.global.name()));
        policy->setToolTip(describePolicy(variant().policies.global));
    });
    addFramework(form);
    addUpdates(form);
}

void PrecisionPanel::addVariantButtons(QFormLayout* form) {
    QPushButton* add = makeButton("addVariant", tr("Add…"), [this] {
        const auto choose = [this](const std::optional<Policy>& policy) {
            if (!policy) return;
            editor().addVariant(tr("Add Variant"),
                                {policy->name(), {.global = *policy, .framework = variant().policies.framework}});
        };
        showPolicyMenu(this, mapToGlobal(QPoint(12, 70)), {variant().policies.global, false, false, choose});
    });
    QPushButton* copy =
        makeButton("copyVariant", tr("Copy"), [this] { editor().addVariant(tr("Copy Variant"), variant()); });
    QPushButton* remove = makeButton("deleteVariant", tr("Delete"), [this] {
        edit({tr("Delete Variant"), [at = static_cast<int64_t>(variantIndex())](Project& edited) {
                  edited.variants.erase(edited.variants.begin() + at);
              }});
    });
    for (QPushButton* button : {copy, remove}) ignoreSecondClick(button);
    form->addRow(sideBySide({add, copy, remove}));
    onRefresh([=, this] {
        for (QPushButton* button : {add, copy}) button->setEnabled(project().variants.size() < kMaxVariants);
        remove->setEnabled(project().variants.size() > 1);
    });
}

void PrecisionPanel::addMemory() {
    QFormLayout* form = addSection(tr("Memory to train"));
    auto* bars = new MemoryBars;
    bars->setObjectName("memory");
    bars->setAccessibleName(tr("Memory to train, by variant"));
    form->addRow(bars);
    onRefresh([this, bars] { bars->setAnalysis(editor().analysis()); });
}

void PrecisionPanel::addFramework(QFormLayout* form) {
    addComboBox(form, {"framework",
                       tr("Framework"),
                       {tr("Ideal"), tr("Keras"), tr("PyTorch")},  // As in Framework.
                       [this] { return static_cast<int>(variant().policies.framework); },
                       [this](Project& edited, int framework) {
                           edited.variants.at(variantIndex()).policies.framework = static_cast<Framework>(framework);
                       }});
    QLabel* effect = makeParagraph({});
    form->addRow(effect);
    onRefresh([this, effect] {
        const QStringList effects{tr("Float32 inside every operation. It speaks for neither Keras nor PyTorch."),
                                  tr("Casts and rounds where Keras 3 does."),
                                  tr("A mixed policy is autocast on CUDA, and a plain one is model.to(dtype).")};
        effect->setText(effects.at(static_cast<int>(variant().policies.framework)));
    });
}

void PrecisionPanel::addUpdates(QFormLayout* form) {
    addComboBox(form, {"update", tr("Updates"), updateModeTitles(),
                       [this] { return static_cast<int>(variant().policies.update); },
                       [this](Project& edited, int mode) {
                           edited.variants.at(variantIndex()).policies.update = static_cast<UpdateMode>(mode);
                       }});
    QLabel* effect = makeParagraph({});
    form->addRow(effect);
    onRefresh([this, effect] {
        const bool narrow = std::ranges::any_of(policies(), [](const auto& entry) {
            return !entry.second.variable.holds(kFloat32) || !entry.second.slotFormat().holds(kFloat32);
        });
        const QStringList effects{tr("An update smaller than half the gap between two weights is lost."),
                                  tr("Each update is rounded up or down by chance, so none is lost on average."),
                                  tr("What rounding takes from one update is added to the next.")};
        effect->setText(narrow ? effects.at(static_cast<int>(variant().policies.update))
                               : tr("This changes nothing, as no variable is narrower than float32."));
    });
}

void PrecisionPanel::addLossScaling() {
    QFormLayout* form = addSection(tr("Loss scaling"));
    addComboBox(form, {"scaleMode",
                       tr("Mode"),
                       {tr("Automatic"), tr("Dynamic"), tr("Fixed"), tr("Off")},  // As in LossScaleMode.
                       [this] { return static_cast<int>(variant().lossScale.mode); },
                       [this](Project& edited, int mode) {
                           edited.variants.at(variantIndex()).lossScale.mode = static_cast<LossScaleMode>(mode);
                       }});
    FieldForm* settings = addFields(form, [this](Project& edited, const std::string& key, const Value& value) {
        LossScaleSettings& scaling = edited.variants.at(variantIndex()).lossScale;
        Config config = lossScaleToConfig(scaling);
        setOrErase(config, key, value);
        scaling = lossScaleFromConfig(config);
    });
    QLabel* effect = makeParagraph({});
    form->addRow(effect);
    onRefresh([this, settings, effect] {
        const LossScaler scaler(variant().lossScale, scalesByDefault(variant().policies, policies()));
        Fields fields = lossScaleFields();
        std::erase_if(fields, [&](const Field& field) {
            if (field.key == "mode") return true;
            const bool holdsWhenFixed = field.key == "initial" || field.key == "max_consecutive_skips";
            return scaler.mode() != LossScaleMode::Dynamic &&
                   !(scaler.mode() == LossScaleMode::Fixed && holdsWhenFixed);
        });
        settings->showFields(fields, lossScaleToConfig(variant().lossScale), std::to_string(variantIndex()));
        effect->setText(describeScaling(variant(), scaler));
    });
}

}  // namespace mantissa
