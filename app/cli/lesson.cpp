#include <QFont>
#include <QTemporaryDir>
#include <iostream>

#include "app/cli/commands.h"
#include "app/cli/headless.h"
#include "app/cli/table.h"
#include "app/jobs/lesson_job.h"
#include "app/reports/lesson_page.h"
#include "engine/io/bundled_files.h"

namespace mantissa::cli {
namespace {

int listLessons(bool json) {
    std::vector<Row> rows{{"Lesson", "Title"}};
    for (const Path& path : shippedLessons()) {
        const Lesson lesson = openLesson(path);
        rows.push_back({path.stem(), lesson.title});
        if (json)
            std::cout << jsonLine({{"lesson", rows.back()[0]},
                                   {"title", lesson.title},
                                   {"summary", lesson.summary},
                                   {"path", path.string()}})
                      << '\n';
    }
    if (!json) printTable(rows);
    return 0;
}

/// One of ours goes by its name, or by the number at the start of that.
Path findLesson(const std::string& given) {
    if (given.find_first_of("./") != std::string::npos) return given;
    for (const Path& path : shippedLessons()) {
        if (path.stem() == given || path.stem().string().starts_with(given + '-')) return path;
    }
    refuse("there is no lesson '{}'. `mantissa lesson` lists them.", given);
}

void printJson(size_t index, const LessonStep& step, const Outcome& outcome, const StepFinding& result) {
    Config figures;
    for (const auto& [name, figure] : outcome.figures)
        figures[name] = figure.number ? Value(*figure.number) : Value(figure.words);
    std::cout << jsonLine({{"step", static_cast<int64_t>(index) + 1},
                           {"title", step.title},
                           {"holds", result.surprises.empty()},
                           {"result", result.words},
                           {"surprises", Value::List(result.surprises.begin(), result.surprises.end())},
                           {"figures", figures}})
              << '\n'
              << std::flush;
}

void printWords(size_t index, const LessonStep& step, const StepFinding& result) {
    std::cout << '\n' << index + 1 << ". " << step.title << '\n';
    if (!result.words.empty()) std::cout << result.words << '\n';
    for (const std::string& surprise : result.surprises) std::cout << "Not as expected: " << surprise << '\n';
    std::cout.flush();
}

}  // namespace

int lesson(const Options& options) {
    if (options.model.empty()) return listLessons(options.json);
    const std::unique_ptr<QGuiApplication> application = options.out.empty() ? nullptr : makeHeadlessApplication();
    const Path path = findLesson(options.model);
    const Lesson lesson = openLesson(path);
    std::vector<Path> inputs = lesson.project.value_or(Project{}).inputFiles();
    inputs.insert(inputs.end(), {path, requestedStore(options)});
    std::optional<OutputFile> page;
    if (!options.out.empty()) page.emplace(options.out, FileKind::WebPage, inputs);
    const QTemporaryDir scratch;
    TrainingRequest like{lesson.project.value_or(Project{}),
                         options.store.value_or(scratch.filePath("runs.sqlite").toStdString()),
                         {options.backend, options.threads},
                         true,
                         cancelledBySignals()};
    like.project.training.seed = options.seed.value_or(like.project.training.seed);
    LessonJob job(std::move(like));
    LessonWork work;
    bool holds = true;
    if (!options.json) std::cout << lesson.title << '\n';
    for (size_t i = 0; i < lesson.steps.size(); ++i) {
        const LessonStep& step = lesson.steps[i];
        work.steps.push_back({.outcome = within(fmt::format("step {}", i + 1), [&] { return job.carryOut(step); })});
        const Outcome outcome = work.steps.back().outcome.value_or(Outcome{});
        const StepFinding result = resultOf(step, outcome.figures);
        options.json ? printJson(i, step, outcome, result) : printWords(i, step, result);
        holds &= result.surprises.empty();
    }
    if (page) {
        QFont font;
        font.setPointSize(12);
        page->write(lessonPage(lesson, work, font));
    }
    return holds ? 0 : 1;
}

}  // namespace mantissa::cli
