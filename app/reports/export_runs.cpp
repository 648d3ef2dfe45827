#include "app/reports/export_runs.h"

#include <QBuffer>
#include <QPainter>
#include <QPdfWriter>

#include "app/reports/charts.h"
#include "app/reports/html_report.h"
#include "engine/exports/tensorboard.h"

namespace mantissa {
namespace {

/// One page, as large as the plots need.
QByteArray plotsAsPdf(const std::vector<RunDigest>& runs) {
    constexpr double kMargin = 32, kGap = 16, kTitleHeight = 34;
    constexpr int kDotsPerInch = 96;
    const std::vector<Drawing> charts = chartsOf(runs);
    const double width = 2 * kChartSize.width() + kGap;
    const Drawing legend = legendOf(runs, width);
    const double top = kMargin + kTitleHeight + legend.size.height() + kGap;
    const size_t rows = (charts.size() + 1) / 2;
    const QSizeF page(width + 2 * kMargin, top + static_cast<double>(rows) * (kChartSize.height() + kGap) + kGap);

    QBuffer bytes;
    bytes.open(QIODevice::WriteOnly);
    QPdfWriter writer(&bytes);
    writer.setTitle(titleOf(runs));
    writer.setCreator("Mantissa " MANTISSA_VERSION);
    writer.setResolution(kDotsPerInch);
    writer.setPageSize(QPageSize(page / kDotsPerInch, QPageSize::Inch, {}, QPageSize::ExactMatch));
    writer.setPageMargins({});
    QPainter painter(&writer);
    const auto paintAt = [&](const Drawing& drawing, double x, double y) {
        painter.setTransform(QTransform::fromTranslate(x, y));
        drawing.paint(painter);
    };
    paintAt({{}, {}, {}, {{{2, 20}, titleOf(runs), Qt::black, Drawing::Anchor::Start, 20, true}}}, kMargin, kMargin);
    paintAt(legend, kMargin, kMargin + kTitleHeight);
    for (int i = 0; const Drawing& chart : charts) {
        const auto [row, column] = std::div(i++, 2);
        paintAt(chart, kMargin + column * (kChartSize.width() + kGap), top + row * (kChartSize.height() + kGap));
    }
    painter.end();
    return bytes.data();
}

}  // namespace

void exportRuns(const ExportSource& source, ExportFormat format, LogTable table, const Path& out) {
    for (const char* part : {"", "-wal", "-shm", "-live"}) {
        if (std::error_code ignored; std::filesystem::equivalent(out, source.store.path().string() + part, ignored))
            refuse(out.string(), ": this command reads that file, and writing would destroy it. Name another.");
    }
    if (format == ExportFormat::TensorBoard) return saveTensorBoard(source, out);
    saveStream(out, [&](const WriteBytes& write) {
        if (format == ExportFormat::Csv) return writeCsv(source, table, write);
        if (format == ExportFormat::JsonLines) return writeJsonLines(source, table, write);
        const std::vector<RunDigest> runs = digestsOf(source);
        write(format == ExportFormat::Html ? htmlReport(runs) : plotsAsPdf(runs).toStdString());
    });
}

}  // namespace mantissa
