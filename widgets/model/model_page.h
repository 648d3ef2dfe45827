#pragma once

#include <QPushButton>
#include <QSplitter>
#include <QStackedWidget>
#include <QTabWidget>

#include "widgets/common/controls.h"
#include "widgets/model/graph_actions.h"
#include "widgets/model/layer_palette.h"
#include "widgets/model/layer_table.h"
#include "widgets/settings/layer_inspector.h"

namespace mantissa {

/// The Model page: the layer palette, the model as a graph or a table with its problems below, and the settings.
class ModelPage : public QWidget {
    Q_OBJECT

public:
    explicit ModelPage(EditorState& editor);

    const GraphActions& commands() const { return *actions_; }

Q_SIGNALS:
    void weightsRequested();

protected:
    void showEvent(QShowEvent* event) override;
    void hideEvent(QHideEvent* event) override;
    void resizeEvent(QResizeEvent* event) override;

private:
    QWidget* makeModelCard();
    QWidget* makeColorMeasureRow();
    void addSettings();
    void connectEditing();
    void refresh();
    void updatePaletteVisibility();

    EditorState& editor_;
    QLabel* title_ = makeLabel({}, "title");
    QLabel* totals_ = makeLabel({}, "faint");
    QLabel* description_ = makeParagraph({});
    LayerPalette* palette_ = new LayerPalette;
    QPushButton* paletteToggle_ = makeLink(tr("Layer Palette"), "showPalette");
    GraphCanvas* canvas_ = new GraphCanvas(editor_);
    GraphActions* actions_ = new GraphActions(editor_, *canvas_);
    LayerTable* table_ = new LayerTable(editor_);
    QStackedWidget* views_ = new QStackedWidget;
    QComboBox* variants_ = new QComboBox;
    QSplitter* splitter_ = new QSplitter(Qt::Vertical);
    QTabWidget* tabs_ = new QTabWidget;
    LayerInspector* inspector_ = new LayerInspector(editor_);
};

}  // namespace mantissa
