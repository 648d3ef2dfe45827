#include "widgets/data/data_panel.h"

#include <algorithm>
#include <cmath>

#include "engine/data/starter_model.h"
#include "widgets/common/controls.h"
#include "widgets/common/event_filters.h"
#include "widgets/common/labels.h"
#include "widgets/common/qt_strings.h"
#include "widgets/data/source_menu.h"

namespace mantissa {
namespace {

void showName(QPushButton* button, const QString& name, const std::string& toolTip) {
    button->setText(
        button->fontMetrics().elidedText(name, Qt::ElideMiddle, button->fontMetrics().height() * 8).replace('&', "&&"));
    button->setToolTip(plainToolTip(qs(toolTip)));
}

void chooseTarget(DataSpec& data, const DataSummary& dataSummary, const std::string& target) {
    if (dataSummary.kind == DataKind::Table && data.features) std::erase(*data.features, target);
    data.target = target;
    if (data.task != DataTask::Forecast) data.task = DataTask::Auto;
}

QString describeFit(const ProjectAnalysis& analysis) {
    const auto& [dataSummary, fit] = analysis.data;
    if (analysis.project.graph.nodes.empty()) return DataPanel::tr("The project has none yet.");
    if (!dataSummary || !dataSummary->problem.empty() || !fit)
        return DataPanel::tr("It has not been checked against the data.");
    if (!fit->problem.empty()) return asSentence(fit->problem);
    const auto problemCount =
        std::ranges::count_if(analysis.problems, [](const Problem& each) { return each.severity != Severity::Note; });
    if (problemCount == 0) return DataPanel::tr("It fits this data. Press Run to train it.");
    return DataPanel::tr("It fits this data, but the Model page lists %1.").arg(qs(counted(problemCount, "problem")));
}

}  // namespace

DataPanel::DataPanel(EditorState& editor) : SettingsPanel(editor) {
    addSource();
    addTask();
    addSequences();
    addSplit();
    addProposal();
}

DataKind DataPanel::kind() const {
    return editor().lastDataSummary() ? editor().lastDataSummary()->kind : DataKind::ArrayFiles;
}

void DataPanel::addSource() {
    QFormLayout* form = addSection(tr("Source"));
    auto* choose = new QPushButton;
    auto* menu = new SourceMenu({}, choose);
    choose->setObjectName("chooseData");
    choose->setAccessibleName(tr("Source of the data"));
    choose->setMenu(menu);
    connect(menu, &SourceMenu::chosen, this, &DataPanel::sourceChosen);
    QPushButton* again = makeButton("readAgain", tr("Read Again"), [this] { Q_EMIT readAgainRequested(); });
    again->setSizePolicy(QSizePolicy::Fixed, QSizePolicy::Fixed);
    form->addRow(sideBySide({choose, again}));
    QComboBox* decimal =
        addComboBox(form, {"decimal",
                           tr("Decimal mark"),
                           {tr("As the file shows"), tr("Point: 1.5"), tr("Comma: 1,5")},
                           [this] { return static_cast<int>(data().decimal); },
                           [](Project& edited, int mark) { edited.data.decimal = static_cast<DecimalMark>(mark); }});
    onRefresh([=, this] {
        showName(choose,
                 data().empty()     ? tr("Choose…")
                 : data().generator ? qs(kGenerators.of(*data().generator))
                                    : shortName(data().path),
                 data().source());
        again->setHidden(data().path.empty());
        showFormRow(form, decimal, kind() == DataKind::Table);
    });
}

void DataPanel::addTask() {
    QFormLayout* form = addSection(tr("What to learn"));
    auto* target = new QComboBox;
    target->setObjectName("target");
    ignoreWheelUnlessFocused(target);
    addFormRow(form, tr("Target"), target);
    connect(target, &QComboBox::textActivated, this, [this](const QString& name) {
        if (name.toStdString() == data().target && data().task != DataTask::Reconstruction) return;
        edit({tr("Target"),
              [&](Project& edited) { chooseTarget(edited.data, *editor().lastDataSummary(), name.toStdString()); }});
    });
    QComboBox* task =
        addComboBox(form, {"task",
                           tr("Task"),
                           {tr("Automatic"), tr("Classification"), tr("Regression"), tr("Give back the input"),
                            tr("Forecast"), tr("Translation"), tr("Next character")},
                           [this] { return static_cast<int>(data().task); },
                           [](Project& edited, int index) { edited.data.task = static_cast<DataTask>(index); }});
    task->setToolTip(tr("Automatic: text, or a few whole numbers, are taken for classes."));
    QComboBox* scaling = addComboBox(form, {"standardize",
                                            tr("Numbers"),
                                            {tr("As they are"), tr("Standardised")},
                                            [this] { return data().standardize ? 1 : 0; },
                                            [](Project& edited, int on) { edited.data.standardize = on != 0; }});
    scaling->setToolTip(tr("Standardised: each feature gets mean 0 and deviation 1 over the training rows."));
    onRefresh([=, this] {
        QStringList names;
        int current = -1;
        for (const ColumnSummary& column :
             editor().lastDataSummary() ? editor().lastDataSummary()->columns : std::vector<ColumnSummary>{}) {
            if (data().target.empty() ? column.role == ColumnSummary::Role::Target : column.name == data().target)
                current = static_cast<int>(names.size());
            names << qs(column.name);
        }
        setItems(target, names);
        target->setCurrentIndex(data().task == DataTask::Reconstruction ? -1 : current);
        showFormRow(form, target, names.size() > 1);
        showFormRow(form, scaling, kind() == DataKind::Table);
        form->parentWidget()->setHidden(
            data().empty() || (editor().lastDataSummary() && !editor().lastDataSummary()->namedInputs.empty()));
    });
}

void DataPanel::addSequences() {
    QFormLayout* form = addSection(tr("Sequences"));
    const auto add = [&](const char* name, const QString& label, int min, int max, int64_t DataSpec::* setting) {
        QSpinBox* box = addSpinBox(form, {name, label, min, max, [=, this] { return data().*setting; },
                                          [=](Project& edited, int count) { edited.data.*setting = count; }});
        box->setKeyboardTracking(false);
        return box;
    };
    QSpinBox *window = add("window", tr("Window"), 0, kMaxWindow, &DataSpec::window),
             *horizon = add("horizon", tr("Steps ahead"), 1, kMaxWindow, &DataSpec::horizon),
             *pairs = add("pairs", tr("Pairs to read"), 0, INT32_MAX, &DataSpec::pairs);
    window->setSpecialValueText(tr("As the model has it"));
    window->setToolTip(tr("How many steps the model reads at once."));
    horizon->setToolTip(tr("How many of the target's next values it predicts."));
    pairs->setSpecialValueText(tr("All"));
    QComboBox* padding = addComboBox(form, {"padding",
                                            tr("Pad sentences"),
                                            {tr("On the right"), tr("On the left")},
                                            [this] { return data().padLeft ? 1 : 0; },
                                            [](Project& edited, int left) { edited.data.padLeft = left != 0; }});
    padding->setToolTip(tr("On the left, an encoder reads the sentence last, and so remembers it better."));
    onRefresh([=, this] {
        const DataTask task = data().task == DataTask::Auto && editor().lastDataSummary()
                                  ? editor().lastDataSummary()->task
                                  : data().task;
        showFormRow(form, window, task != DataTask::Translation);
        showFormRow(form, horizon, task == DataTask::Forecast);
        showFormRow(form, pairs, task == DataTask::Translation);
        showFormRow(form, padding, task == DataTask::Translation);
        form->parentWidget()->setHidden(task != DataTask::Forecast && !isForText(task));
    });
}

void DataPanel::addSplit() {
    QFormLayout* form = addSection(tr("Validation"));
    QSpinBox* split = addSpinBox(
        form, {"validationSplit", tr("Held out"), 0, 99, [this] { return std::llround(100 * data().validationSplit); },
               [](Project& edited, int percent) {
                   edited.data.validationSplit = percent / 100.0;
                   if (percent > 0) edited.data.validationPath.clear();
               }});
    split->setKeyboardTracking(false);
    split->setSuffix(" %");
    split->setSpecialValueText(tr("Its test set, if any"));
    QPushButton* other = makeButton("validationSource", {}, [this] {
        const Path path = kind() == DataKind::Images ? askForDataFolder(window()) : askForDataFile(window());
        if (path.empty()) return;
        edit({tr("Validation Data"), [&](Project& edited) {
                  edited.data.validationPath = path;
                  edited.data.validationSplit = 0;
              }});
    });
    addFormRow(form, tr("Or other data"), other);
    onRefresh([this, form, other] {
        showName(other, data().validationPath.empty() ? tr("Choose…") : shortName(data().validationPath),
                 data().validationPath.string());
        form->parentWidget()->setHidden(data().empty());
    });
}

void DataPanel::addProposal() {
    QFormLayout* form = addSection(tr("Model"));
    QLabel* fit = makeParagraph({});
    fit->setObjectName("dataFit");
    QPushButton* propose = makeButton("proposeModel", tr("Propose a Model"), [this] {
        edit({tr("Propose a Model"), [dataSummary = editor().lastDataSummary()](Project& edited) {
                  applyStarterModel(edited, *dataSummary);
              }});
        Q_EMIT proposed();
    });
    propose->setToolTip(tr("Puts a small model that suits this data in place of the project's. It can be undone."));
    form->addRow(fit);
    form->addRow(propose);
    onRefresh([=, this] {
        const DataSummary* const dataSummary = editor().dataSummary();
        form->parentWidget()->setHidden(data().empty());
        propose->setEnabled(dataSummary != nullptr && dataSummary->problem.empty() && dataSummary->namedInputs.empty());
        fit->setText(describeFit(editor().analysis()));
    });
}

}  // namespace mantissa
