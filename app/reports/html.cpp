#include "app/reports/html.h"

#include <QFile>

#include "app/reports/charts.h"
#include "widgets/common/qt_strings.h"

namespace mantissa::html {

QString element(const QString& tag, const std::string& text, const QString& cssClass) {
    return '<' + tag + (cssClass.isEmpty() ? "" : " class='" + cssClass + "'") + '>' + qs(text).toHtmlEscaped() + "</" +
           tag + '>';
}

QString tableHtml(const TextTable& rows) {
    QString html = "<div class='table'><table>";
    for (const std::vector<std::string>& row : rows) {
        html += "<tr>";
        for (const std::string& cell : row) html += element(&row == rows.data() ? "th" : "td", cell);
        html += "</tr>\n";
    }
    return html + "</table></div>";
}

QString section(const std::string& heading, const QString& body) {
    return body.isEmpty() ? "" : "<section>" + element("h2", heading) + body + "</section>\n";
}

QString plotsHtml(const std::vector<ReportedRun>& runs) {
    QString html = drawLegend(runs, 2 * kChartSize.width() + 40).svg() + "<div class='charts'>";
    for (const VectorDrawing& chart : drawCharts(runs)) html += chart.svg() + '\n';
    return html + "</div>";
}

std::string page(const std::string& title, const QString& body) {
    QFile style(":/report.css");
    return ("<!DOCTYPE html>\n<html lang='en'><head><meta charset='utf-8'>"
            "<meta name='viewport' content='width=device-width, initial-scale=1'>"
            "<meta http-equiv='Content-Security-Policy' "
            "content=\"default-src 'none'; style-src 'unsafe-inline'; img-src data:\">" +
            element("title", title) + "<style>\n" +
            QString::fromUtf8(style.open(QIODevice::ReadOnly) ? style.readAll() : "") + "</style></head><body><main>" +
            element("h1", title) + body + "</main></body></html>\n")
        .toStdString();
}

}  // namespace mantissa::html
