#include <QFont>
#include <QTemporaryDir>
#include <iostream>

#include "app/cli/commands/commands.h"
#include "app/cli/offscreen_qt.h"
#include "app/cli/options/common_options.h"
#include "app/cli/options/store_options.h"
#include "app/cli/print_text.h"
#include "app/cli/signals.h"
#include "app/jobs/lesson_job.h"
#include "app/reports/lesson_page.h"
#include "engine/io/bundled_files.h"
#include "engine/io/json.h"
#include "engine/io/output_file.h"

namespace mantissa::cli {
namespace {

struct LessonOptions {
    std::string lesson;
    std::string out;
    std::optional<int64_t> seed;
    StoreOptions store;
    BackendChoice backend;
    bool json = false;

    void declare(ArgumentParser& parser) {
        parser.positional("LESSON", &lesson, "Its number or name, or a .lesson file");
        parser.option("--out", "PATH", &out, "Write it as a web page, with its answers and plots").needs("LESSON");
        parser.integer("--seed", &seed, 0, kMaxSeed, "In place of its project's");
        store.declare(parser).help("Keep its runs in this store. Default: they are not kept");
        declareBackend(parser, backend);
        declareJson(parser, json);
    }
};

int listLessons(bool json) {
    std::vector<Row> rows{{"Lesson", "Title"}};
    for (const Path& path : bundledLessons()) {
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

/// `given` is a path, the name of a bundled lesson, or the number that such a name starts with.
Path findLesson(const std::string& given) {
    if (given.find_first_of("./") != std::string::npos) return given;
    for (const Path& path : bundledLessons()) {
        if (path.stem() == given || path.stem().string().starts_with(given + '-')) return path;
    }
    refuse("there is no lesson '{}'. `mantissa lesson` lists them.", given);
}

void printLessonStepJson(size_t index, const LessonStep& step, const ActionOutcome& outcome,
                         const StepConclusion& result) {
    Config values;
    for (const auto& [name, value] : outcome.measurements)
        values[name] = value.number ? Value(*value.number) : Value(value.text);
    std::cout << jsonLine({{"step", static_cast<int64_t>(index) + 1},
                           {"title", step.title},
                           {"holds", result.failures.empty()},
                           {"result", result.text},
                           {"surprises", Value::List(result.failures.begin(), result.failures.end())},
                           {"figures", values}})
              << '\n'
              << std::flush;
}

void printLessonStepText(size_t index, const LessonStep& step, const StepConclusion& result) {
    std::cout << '\n' << index + 1 << ". " << step.title << '\n';
    printParagraph(result.text);
    for (const std::string& surprise : result.failures) printParagraph("Not as expected: " + surprise);
    std::cout.flush();
}

int runLesson(const LessonOptions& options) {
    if (options.lesson.empty()) return listLessons(options.json);
    const std::unique_ptr<QGuiApplication> application = options.out.empty() ? nullptr : makeHeadlessApplication();
    const Path path = findLesson(options.lesson);
    const Lesson lesson = openLesson(path);
    std::vector<Path> inputs = lesson.project.value_or(Project{}).inputFiles();
    inputs.insert(inputs.end(), {path, options.store.path()});
    std::optional<OutputFile> page;
    if (!options.out.empty()) page.emplace(options.out, FileKind::WebPage, inputs);
    const QTemporaryDir scratch;
    TrainingRequest base{lesson.project.value_or(Project{}),
                         options.store.given.value_or(scratch.filePath("runs.sqlite").toStdString()), options.backend,
                         true, cancelOnSignals()};
    base.project.training.seed = options.seed.value_or(base.project.training.seed);
    LessonJob job(std::move(base));
    LessonProgress work;
    bool allAsExpected = true;
    if (!options.json) std::cout << lesson.title << '\n';
    for (size_t i = 0; i < lesson.steps.size(); ++i) {
        const LessonStep& step = lesson.steps[i];
        work.steps.push_back({.outcome = within(fmt::format("step {}", i + 1), [&] { return job.runStep(step); })});
        const ActionOutcome outcome = work.steps.back().outcome.value_or(ActionOutcome{});
        const StepConclusion result = checkClaims(step, outcome.measurements);
        options.json ? printLessonStepJson(i, step, outcome, result) : printLessonStepText(i, step, result);
        allAsExpected &= result.failures.empty();
    }
    if (page) {
        QFont font;
        font.setPointSize(12);
        page->write(lessonPage(lesson, work, font));
    }
    return allAsExpected ? 0 : 1;
}

}  // namespace

Command lessonCommand() {
    return makeCommand("lesson", "List the lessons, or work through one and check what it claims", runLesson);
}

}  // namespace mantissa::cli
