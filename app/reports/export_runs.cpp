#include "app/reports/export_runs.h"

#include <QBuffer>
#include <QPainter>
#include <QPdfWriter>

#include "app/reports/charts.h"
#include "app/reports/html_report.h"
#include "app/reports/reproducibility.h"
#include "engine/io/output_file.h"
#include "engine/runs/exports/hide_home_folders.h"
#include "engine/runs/exports/tensorboard.h"
#include "engine/runs/store/run_inputs.h"

namespace mantissa {
namespace {

/// Returns a PDF of one page, which is sized to fit the plots.
QByteArray plotsAsPdf(const std::vector<ReportedRun>& runs) {
    constexpr double kMargin = 32, kGap = 16, kTitleHeight = 34;
    constexpr int kDotsPerInch = 96;
    const std::vector<VectorDrawing> charts = drawCharts(runs);
    const double width = 2 * kChartSize.width() + kGap;
    const VectorDrawing legend = drawLegend(runs, width);
    const double top = kMargin + kTitleHeight + legend.size.height() + kGap;
    const size_t rows = (charts.size() + 1) / 2;
    const QSizeF page(width + 2 * kMargin, top + static_cast<double>(rows) * (kChartSize.height() + kGap) + kGap);

    QBuffer bytes;
    bytes.open(QIODevice::WriteOnly);
    QPdfWriter writer(&bytes);
    writer.setTitle(reportTitle(runs));
    writer.setCreator("Mantissa " MANTISSA_VERSION);
    writer.setResolution(kDotsPerInch);
    writer.setPageSize(QPageSize(page / kDotsPerInch, QPageSize::Inch, {}, QPageSize::ExactMatch));
    writer.setPageMargins({});
    QPainter painter(&writer);
    const auto paintAt = [&](const VectorDrawing& drawing, double x, double y) {
        painter.setTransform(QTransform::fromTranslate(x, y));
        drawing.paint(painter);
    };
    paintAt({{}, {}, {}, {{{2, 20}, reportTitle(runs), Qt::black, VectorDrawing::Anchor::Start, 20, true}}}, kMargin,
            kMargin);
    paintAt(legend, kMargin, kMargin + kTitleHeight);
    for (int i = 0; const VectorDrawing& chart : charts) {
        const auto [row, column] = std::div(i++, 2);
        paintAt(chart, kMargin + column * (kChartSize.width() + kGap), top + row * (kChartSize.height() + kGap));
    }
    painter.end();
    return bytes.data();
}

}  // namespace

std::optional<ExportFormat> exportFormatOf(const Path& out) {
    using enum ExportFormat;
    static const std::map<std::string, ExportFormat> formats{
        {".csv", Csv},        {".tsv", Csv},   {".tab", Csv},  {".jsonl", JsonLines},
        {".json", JsonLines}, {".html", Html}, {".htm", Html}, {".pdf", Pdf}};
    const auto found = formats.find(extensionOf(out));
    return found == formats.end() ? std::nullopt : std::optional(found->second);
}

void exportRuns(const ExportSource& source, ExportFormat format, LogTable table, const Path& out,
                std::vector<Path> alsoRead) {
    using enum ExportFormat;
    if (const auto named = exportFormatOf(out); named && named != format)
        refuse("{}: that is a name for {}, but the format is {}. Change one of them.", out.string(),
               kExportFormats.of(*named), kExportFormats.of(format));
    if (format == TensorBoard) return saveTensorBoard(source, out);
    for (const int64_t id : source.ids) std::ranges::move(inputFilesOf(source.store, id), std::back_inserter(alsoRead));
    const OutputFile file(out,
                          format == Html  ? FileKind::WebPage
                          : format == Pdf ? FileKind::Pdf
                                          : FileKind::Log,
                          std::move(alsoRead));
    file.stream([&](const WriteBytes& write) {
        if (format == Csv) return writeCsv(source, table, write, separatorFor(out));
        if (format == JsonLines) return writeJsonLines(source, table, write);
        std::vector<ReportedRun> runs = loadReportedRuns(source);
        DataDigestCache dataDigests;
        for (ReportedRun& run : runs) {
            within(fmt::format("run {}", run.log().info.id), [&] {
                if (format == Html && !run.log().info.isWatched()) checkReproducibility(run, dataDigests);
                hideHomeFolders(run);
            });
        }
        write(format == Html ? htmlReport(runs) : plotsAsPdf(runs).toStdString());
    });
}

}  // namespace mantissa
