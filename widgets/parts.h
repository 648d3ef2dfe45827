#pragma once

#include "widgets/common/card.h"
#include "widgets/common/chart_axes.h"
#include "widgets/common/controls.h"
#include "widgets/common/event_filters.h"
#include "widgets/common/font_scaling.h"
#include "widgets/common/labels.h"
#include "widgets/common/message_bars.h"
#include "widgets/common/number_text.h"
#include "widgets/common/page_layout.h"
#include "widgets/common/qt_strings.h"
#include "widgets/common/table_views.h"
