#include "widgets/settings/training_panel.h"

#include <QRegularExpression>
#include <algorithm>
#include <cmath>

#include "engine/training/early_stopping.h"
#include "widgets/common/controls.h"
#include "widgets/common/number_text.h"
#include "widgets/common/qt_strings.h"

namespace mantissa {
namespace {

constexpr int kLargest = static_cast<int>(kMaxCount);
constexpr const char* kRateKey = "learning_rate";

template <class Spec>
bool hasShortName(const Spec& spec, const std::string& name) {
    if constexpr (requires { spec.shortName; }) return !name.empty() && sameName(spec.shortName, name);
    return false;
}

/// Returns the index of a class among `specs`, or -1 if Mantissa lacks it.
template <class Spec>
int indexOf(const std::vector<Spec>& specs, const std::string& className) {
    const auto found = std::ranges::find_if(
        specs, [&](const Spec& spec) { return sameName(spec.className, className) || hasShortName(spec, className); });
    return found == specs.end() ? -1 : static_cast<int>(found - specs.begin());
}

template <class Spec>
QStringList titlesOf(const std::vector<Spec>& specs) {
    QStringList titles;
    for (const Spec& spec : specs) titles << qs(spec.className);
    return titles;
}

/// Returns the optimizer's learning-rate field if `rateOnly` is set, and otherwise all its other fields.
Fields fieldsOf(const ClassConfig& optimizer, bool rateOnly) {
    const int index = indexOf(optimizerClasses(), optimizer.className);
    Fields fields = index < 0 ? Fields{} : optimizerClasses()[index].fields;
    std::erase_if(fields, [&](const Field& field) { return (field.kind == FieldKind::Rate) != rateOnly; });
    return fields;
}

/// Returns the learning-rate schedule, or nothing for a constant rate. A malformed schedule has an empty class name.
std::optional<ClassConfig> scheduleOf(const TrainingConfig& training) {
    const auto rate = training.optimizer.config.find(kRateKey);
    if (rate == training.optimizer.config.end() || !rate->second.is<Config>()) return std::nullopt;
    try {
        return ClassConfig::from(rate->second);
    } catch (const InputError&) {
        return ClassConfig{};
    }
}

/// Returns the initial learning rate, or the warm-up's target if that is higher.
double highestRate(const ClassConfig& optimizer) {
    try {
        const LearningRate rate({.optimizer = optimizer}, 1);
        const Config config = scheduleOf({.optimizer = optimizer}).value_or(ClassConfig{}).config;
        const auto target = config.find("warmup_target");
        return std::max(rate.at(0), target != config.end() && target->second.isNumber() ? target->second.number() : 0);
    } catch (const InputError&) {
        return 0.001;  // A broken rate is simply replaced.
    }
}

/// Switches to a schedule that starts at the old rate. `index` is into scheduleClasses(), or -1 for a constant rate.
void chooseSchedule(TrainingConfig& training, int index) {
    const double first = highestRate(training.optimizer);
    training.optimizer.config[kRateKey] = first;
    if (index < 0) return;
    ClassConfig schedule{scheduleClasses().at(index).className};
    for (const Field& field : scheduleClasses()[index].fields) {
        if (field.required) schedule.config[field.key] = field.initial;
        if (field.key == "initial_learning_rate") schedule.config[field.key] = first;
        if (field.key == "values") schedule.config[field.key] = Value::List{first, first / 10};
    }
    training.optimizer.config[kRateKey] = schedule.asValue();
}

std::vector<RateChange> parseRateChanges(const QString& typed) {
    std::vector<RateChange> changes;
    for (const QString& pair : typed.split(QRegularExpression(R"(;\s*|,\s+)"), Qt::SkipEmptyParts)) {
        if (pair.count(':') != 1) refuse("write each change as EPOCH: FACTOR, such as 30: 0.1; 60: 0.01.");
        const RateChange change{readNumber(pair.section(':', 0, 0).trimmed()),
                                readNumber(pair.section(':', 1).trimmed())};
        for (const double number : {change.afterEpochs, change.factor}) {
            if (!(number >= 0 && number <= kLargest)) refuse("epochs and factors run from 0 to {}.", kLargest);
        }
        changes.push_back(change);
    }
    return changes;
}

/// Changes an object's class, keeping the settings that the new class also has.
template <class Spec>
void changeClass(ClassConfig& configured, const Spec& spec) {
    configured.className = spec.className;
    std::erase_if(configured.config,
                  [&](const auto& entry) { return std::ranges::count(spec.fields, entry.first, &Field::key) == 0; });
}

/// Sets an output's loss. `index` is into lossClasses(), one past them for the model's own, or -1 to remove the loss.
void chooseLoss(TrainingConfig& training, const std::string& output, int index) {
    auto term = std::ranges::find(training.losses, output, &OutputLoss::output);
    if (term == training.losses.end()) term = training.losses.insert(term, {output, {}});
    if (index < 0) {
        training.losses.erase(term);
    } else if (index == std::ssize(lossClasses())) {
        term->loss = {kModelLossClass};
    } else {
        // These mean different things to different losses.
        for (const char* key : {"axis", "alpha"}) {
            if (indexOf(lossClasses(), term->loss.className) != index) term->loss.config.erase(key);
        }
        changeClass(term->loss, lossClasses().at(index));
    }
}

}  // namespace

TrainingPanel::TrainingPanel(EditorState& editor) : SettingsPanel(editor) {
    addRunSettings();
    addLearningRate();
    addLoss();
    addOptimizer();
    addEarlyStopping();
    addReplicas();
}

void TrainingPanel::addRunSettings() {
    QFormLayout* form = addSection(tr("Run"));
    addSpinBox(form, {"batchSize", tr("Batch size"), 1, kLargest, [this] { return project().training.batchSize; },
                      [](Project& edited, int rows) { edited.training.batchSize = rows; }});
    const auto limit = [](int count) { return count == 0 ? std::nullopt : std::optional<int64_t>(count); };
    addSpinBox(form, {"epochs", tr("Epochs"), 0, kLargest,
                      [this] { return project().training.epochs.value_or(project().training.steps ? 0 : 1); },
                      [=](Project& edited, int count) { edited.training.epochs = limit(count); }})
        ->setSpecialValueText(tr("No limit"));
    addSpinBox(form, {"steps", tr("Steps"), 0, kLargest, [this] { return project().training.steps.value_or(0); },
                      [=](Project& edited, int count) { edited.training.steps = limit(count); }})
        ->setSpecialValueText(tr("No limit"));
    addSpinBox(form, {"seed", tr("Seed"), 0, kLargest, [this] { return project().training.seed; },
                      [](Project& edited, int seed) { edited.training.seed = seed; }});
    QSpinBox* probes = addSpinBox(
        form, {"probeEvery", tr("Probe every"), 0, kLargest, [this] { return project().training.probeEvery; },
               [](Project& edited, int count) { edited.training.probeEvery = count; }});
    probes->setSuffix(tr(" steps"));
    probes->setSpecialValueText(tr("Automatic"));
    constexpr int kPercent = 100, kUsualNudgedPercent = 10;
    QSpinBox* tolerance = addSpinBox(
        form, {"tolerance", tr("Tolerance"), 0, kPercent,
               [this] { return std::lround(kPercent * project().training.tolerance); },
               [](Project& edited, int percent) { edited.training.tolerance = percent / double{kPercent}; }});
    tolerance->setSuffix(tr("% of the loss"));
    tolerance->setToolTip(tr("The harm that still counts as safe"));
    QSpinBox* nudged = addSpinBox(
        form, {"nudgedTwin", tr("Nudged twin"), 0, kPercent,
               [this] {
                   const std::optional<double> share = project().training.nudgedTwin;
                   return share ? std::lround(kPercent * *share) : kUsualNudgedPercent;
               },
               [](Project& edited, int percent) { edited.training.nudgedTwin = percent / double{kPercent}; }});
    nudged->setSuffix(tr("% of the steps"));
    nudged->setToolTip(
        tr("Float32 once more, from weights that are off by a thousandth. Its divergence from the twin "
           "is the yardstick for each variant's."));
    addComboBox(form, {"shuffle",
                       tr("Rows"),
                       {tr("In their order"), tr("Shuffled in each epoch")},
                       [this] { return project().training.shuffle ? 1 : 0; },
                       [](Project& edited, int on) { edited.training.shuffle = on != 0; }});
}

void TrainingPanel::addReplicas() {
    QFormLayout* form = addSection(tr("Replicas"));
    addSpinBox(form, {"replicas", tr("Replicas"), 1, static_cast<int>(kMaxReplicas),
                      [this] { return project().training.replicas; },
                      [](Project& edited, int count) { edited.training.replicas = count; }});
    addComboBox(form, {"strategy",
                       tr("Strategy"),
                       {tr("Mirrored"), tr("Multi-worker (mpirun)"), tr("Central storage")},
                       [this] { return static_cast<int>(project().training.strategy); },
                       [](Project& edited, int index) { edited.training.strategy = static_cast<Strategy>(index); }});
    QComboBox* transport = addComboBox(
        form, {"transport",
               tr("Gradients travel"),
               {tr("In float32"), tr("In the compute format")},
               [this] { return static_cast<int>(project().training.transport); },
               [](Project& edited, int index) { edited.training.transport = static_cast<Transport>(index); }});
    onRefresh([=, this] { transport->setEnabled(project().training.strategy == Strategy::MultiWorker); });
}

void TrainingPanel::addLearningRate() {
    QFormLayout* form = addSection(tr("Learning rate"));
    const auto chosen = [this] {
        const std::optional<ClassConfig> schedule = scheduleOf(project().training);
        const int index = schedule ? indexOf(scheduleClasses(), schedule->className) : -1;
        return schedule && index < 0 ? -1 : index + 1;
    };
    addComboBox(form, {"schedule", tr("Schedule"), QStringList{tr("Constant")} + titlesOf(scheduleClasses()), chosen,
                       [](Project& edited, int index) { chooseSchedule(edited.training, index - 1); }});
    FieldForm* settings = addFields(form, [](Project& edited, const std::string& key, const Value& value) {
        std::optional<ClassConfig> schedule = scheduleOf(edited.training);
        if (schedule) setOrErase(schedule->config, key, value);
        setOrErase(edited.training.optimizer.config, kRateKey, schedule ? schedule->asValue() : value);
    });
    onRefresh([this, settings, chosen] {
        const ClassConfig& optimizer = project().training.optimizer;
        const std::optional<ClassConfig> schedule = scheduleOf(project().training);
        if (!schedule) return settings->showFields(fieldsOf(optimizer, true), optimizer.config);
        settings->showFields(chosen() < 0 ? Fields{} : scheduleClasses()[chosen() - 1].fields, schedule->config);
    });
    QSpinBox* warmup =
        addSpinBox(form, {"warmup", tr("Warm-up"), 0, kLargest, [this] { return project().training.warmupSteps; },
                          [](Project& edited, int count) { edited.training.warmupSteps = count; }});
    warmup->setSuffix(tr(" updates"));
    warmup->setSpecialValueText(tr("None"));
    addRateChanges(form);
}

void TrainingPanel::addRateChanges(QFormLayout* form) {
    FieldForm* changes = addFields(form, [](Project& edited, const std::string&, const Value& value) {
        edited.training.rateChanges = parseRateChanges(value.isNull() ? "" : qs(value.as<std::string>()));
    });
    onRefresh([this, changes] {
        QStringList pairs;
        for (const auto& [after, factor] : project().training.rateChanges)
            pairs << describeNumber(after) + ": " + describeNumber(factor);
        changes->showFields({{"rate_changes", FieldKind::Text, nullptr,
                              "Epochs, each with the factor on the rate after it, as in 30: 0.1; 60: 0.01."}},
                            {{"rate_changes", pairs.join("; ").toStdString()}});
    });
}

void TrainingPanel::addOptimizer() {
    QFormLayout* form = addSection(tr("Optimizer"));
    addComboBox(form, {"optimizer", tr("Class"), titlesOf(optimizerClasses()),
                       [this] { return indexOf(optimizerClasses(), project().training.optimizer.className); },
                       [](Project& edited, int index) {
                           changeClass(edited.training.optimizer, optimizerClasses().at(index));
                       }});
    FieldForm* settings = addFields(form, [](Project& edited, const std::string& key, const Value& value) {
        setOrErase(edited.training.optimizer.config, key, value);
    });
    onRefresh([this, settings] {
        settings->showFields(fieldsOf(project().training.optimizer, false), project().training.optimizer.config);
    });
}

void TrainingPanel::addLoss() {
    static const Field weight{"loss_weight", FieldKind::Real, 1.0, "The factor on this output's loss."};
    QFormLayout* form = addSection(tr("Loss"));
    outputs_->setObjectName("lossOutput");
    addFormRow(form, tr("Output"), outputs_);
    connect(outputs_, &QComboBox::activated, this, &TrainingPanel::refresh);
    onRefresh([this, form] {
        QStringList names;
        for (const Output& each : project().graph.outputs) names << qs(each.name);
        setItems(outputs_, names);
        showFormRow(form, outputs_, names.size() > 1);
        form->parentWidget()->setHidden(names.empty());
    });
    const auto term = [this]() -> const OutputLoss* {
        const auto found = std::ranges::find(project().training.losses, output(), &OutputLoss::output);
        return found == project().training.losses.end() ? nullptr : &*found;
    };
    const auto classIndex = [term] { return term() == nullptr ? -1 : indexOf(lossClasses(), term()->loss.className); };
    QComboBox* classes = addComboBox(
        form, {"lossClass",
               {},
               QStringList{tr("None")} + titlesOf(lossClasses()) + QStringList{tr("The output is the loss")},
               [=] {
                   if (term() != nullptr && term()->loss.className == kModelLossClass)
                       return static_cast<int>(lossClasses().size()) + 1;
                   return term() != nullptr && classIndex() < 0 ? -1 : classIndex() + 1;
               },
               [this](Project& edited, int index) { chooseLoss(edited.training, output(), index - 1); }});
    classes->setAccessibleName(tr("Loss"));
    FieldForm* settings = addFields(form, [this](Project& edited, const std::string& key, const Value& value) {
        OutputLoss& own = *std::ranges::find(edited.training.losses, output(), &OutputLoss::output);
        if (key != weight.key) return setOrErase(own.loss.config, key, value);
        own.weight = value.isNull() ? 1 : value.number();
    });
    onRefresh([=, this] {
        if (classIndex() < 0) return settings->showFields({}, {});
        Config values = term()->loss.config;
        values[weight.key] = term()->weight;
        settings->showFields(lossClasses()[classIndex()].fields + Fields{weight}, values, output());
    });
}

void TrainingPanel::addEarlyStopping() {
    QFormLayout* form = addSection(tr("Early stopping"));
    addComboBox(form, {"earlyStopping",
                       tr("Stop"),
                       {tr("Only at the end"), tr("When it stops improving")},
                       [this] { return project().training.earlyStopping ? 1 : 0; },
                       [](Project& edited, int on) {
                           edited.training.earlyStopping =
                               on == 0 ? std::nullopt : std::optional(Config{{"patience", 2}});
                       }});
    FieldForm* settings = addFields(form, [](Project& edited, const std::string& key, const Value& value) {
        if (edited.training.earlyStopping) setOrErase(*edited.training.earlyStopping, key, value);
    });
    onRefresh([this, settings] {
        const std::optional<Config>& config = project().training.earlyStopping;
        settings->showFields(config ? earlyStoppingFields() : Fields{}, config.value_or(Config{}));
    });
}

}  // namespace mantissa
