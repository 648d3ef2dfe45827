#include "app/reports/lesson_page.h"

#include "app/reports/html.h"
#include "widgets/preview/preview_grid.h"

namespace mantissa {
namespace {

using namespace html;

QString questionHtml(const Question& question, const std::string& given, bool showsAnswer) {
    QString body = element("h3", question.text);
    for (const std::string& choice : question.choices) {
        const bool isRight = showsAnswer && choice == question.answer;
        body += element("p",
                        fmt::format("{}{}{}{}", choice == given ? "◉ " : "○ ", choice,
                                    choice == given ? "  (predicted)" : "", isRight ? "  ✓ the answer" : ""),
                        isRight ? "choice right" : "choice");
    }
    if (question.choices.empty() && !given.empty()) body += element("p", given, "note");
    if (question.choices.empty() && showsAnswer && !question.answer.empty())
        body += element("p", "One answer: " + question.answer, "faint");
    return "<div class='question'>" + body + "</div>";
}

QString outcomeHtml(const LessonStep& step, const ActionOutcome& outcome, const QFont& font) {
    const StepConclusion result = checkClaims(step, outcome.measurements);
    QString body = result.text.empty() ? "" : element("p", result.text, "verdict better");
    if (!result.failures.empty())
        body += element("p", "This time it came out differently. " + joined(result.failures, " "), "verdict unsafe");
    if (!outcome.table.empty()) body += tableHtml(outcome.table);
    if (!outcome.runs.empty()) body += plotsHtml(outcome.runs);
    if (outcome.preview) {
        const QByteArray png = QByteArray::fromStdString(previewAsPng(outcome.preview, {}, font));
        body +=
            "<img alt='Each stage in float32, under the variant, and their difference' src='data:image/png;base64," +
            QString::fromLatin1(png.toBase64()) + "'>";
    }
    return body;
}

}  // namespace

std::string lessonPage(const Lesson& lesson, const LessonProgress& work, const QFont& font) {
    QString body =
        element("p", lesson.summary) +
        element("p",
                fmt::format("{}{}", work.learner.empty() ? "Worked out" : "By " + work.learner + ", worked out",
                            " with Mantissa " MANTISSA_VERSION),
                "faint");
    for (size_t i = 0; i < lesson.steps.size(); ++i) {
        const LessonStep& step = lesson.steps[i];
        const auto& [answer, outcome] = work.steps.at(i);
        QString content;
        for (const std::string& paragraph : step.paragraphs) content += element("p", paragraph);
        if (step.question) content += questionHtml(*step.question, answer, outcome || !step.action);
        if (step.action)
            content += outcome ? outcomeHtml(step, *outcome, font) : element("p", "This step was not done.", "faint");
        body += section(fmt::format("{}. {}", i + 1, step.title), content);
    }
    return page(lesson.title, body);
}

}  // namespace mantissa
