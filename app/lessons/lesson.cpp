#include "app/lessons/lesson.h"

#include <algorithm>

#include "engine/io/bundled_files.h"
#include "engine/io/file_formats.h"
#include "engine/io/project/data_json.h"
#include "engine/io/project/project_file.h"
#include "engine/io/project/project_json.h"
#include "engine/numerics/number_representation.h"
#include "engine/ops/quantized_block.h"
#include "engine/runs/comparison/sweep.h"
#include "engine/support/overloaded.h"
#include "engine/training/preflight_checks.h"

namespace mantissa {
namespace {

constexpr const char* kVersionKey = "mantissa_lesson";
constexpr size_t kMaxLessonItems = 100;

std::string stringOr(const JsonCursor& cursor, const std::string& fallback = {}) {
    return cursor ? cursor.string() : fallback;
}

std::vector<JsonCursor> readBoundedList(const JsonCursor& cursor) {
    std::vector<JsonCursor> items = cursor.items();
    if (items.size() > kMaxLessonItems)
        refuse("{} has {} items; the limit is {}.", cursor.path(), items.size(), kMaxLessonItems);
    return items;
}

/// Reads a list of strings. A single string counts as a list of one.
std::vector<std::string> readStrings(const JsonCursor& cursor) {
    if (cursor.value().is<std::string>()) return {cursor.string()};
    std::vector<std::string> strings;
    std::ranges::transform(readBoundedList(cursor), std::back_inserter(strings), &JsonCursor::string);
    return strings;
}

std::string readNumberAsWritten(const JsonCursor& cursor) {
    if (!cursor.value().is<std::string>()) return exactDigits(cursor.number());
    within(cursor.path(), [&] { return parseNumber(cursor.string()); });
    return cursor.string();
}

ShowSum readSum(const JsonCursor& cursor) {
    cursor.allowOnly({"sum", "format", "from", "times"});
    const std::string format = cursor["format"].string();
    return {within(cursor["format"].path(), [&] { return Format::parse(format); }),
            cursor["from"] ? readNumberAsWritten(cursor["from"]) : "0", readNumberAsWritten(cursor["sum"]),
            cursor["times"].integer(1, kMaxAdditions)};
}

ShowBlock readBlock(const JsonCursor& cursor) {
    cursor.allowOnly({"block", "recipe"});
    const std::string recipe = cursor["recipe"].string();
    ShowBlock block{cursor["block"].string(), within(cursor["recipe"].path(), [&] { return parseRecipe(recipe); })};
    within(cursor["block"].path(), [&] { QuantizedBlock::of(block.numbers, block.recipe); });
    return block;
}

std::vector<std::string> readVariants(const JsonCursor& cursor) {
    std::vector<std::string> names = readStrings(cursor);
    if (names.empty()) cursor.refuseAsNot("the name of a variant, or a list of them");
    return names;
}

LessonAction readAction(const JsonCursor& cursor) {
    if (cursor["sum"]) return readSum(cursor);
    if (cursor["block"]) return readBlock(cursor);
    if (cursor["number"]) {
        cursor.allowOnly({"number"});
        return ShowNumber{readNumberAsWritten(cursor["number"])};
    }
    if (cursor["show"]) {
        cursor.allowOnly({"show", "variant"});
        return ShowLayer{cursor["show"].string(), cursor["variant"].string()};
    }
    if (cursor["preview"]) {
        cursor.allowOnly({"preview", "narrow_coordinates"});
        return ShowPreview{cursor["preview"].string(),
                           cursor["narrow_coordinates"] && cursor["narrow_coordinates"].flag()};
    }
    if (cursor["train"]) {
        cursor.allowOnly({"train"});
        return TrainVariants{readVariants(cursor["train"])};
    }
    if (cursor["sweep"]) {
        cursor.allowOnly({"sweep", "seeds", "vary"});
        return SweepVariants{readVariants(cursor["sweep"]), cursor["seeds"].integer(1, kMaxSweepSeeds),
                             stringOr(cursor["vary"])};
    }
    if (!cursor["fix"] || !cursor["fix"].flag())
        refuse("{} does nothing. Give it one of: number, sum, block, show, preview, train, sweep, fix.", cursor.path());
    cursor.allowOnly({"fix"});
    return FixOverflow{};
}

Question readQuestion(const JsonCursor& cursor) {
    cursor.allowOnly({"question", "choices", "answer"});
    Question question{cursor["question"].string(), readStrings(cursor["choices"]), stringOr(cursor["answer"])};
    if (!question.choices.empty() && cursor["answer"] && std::ranges::count(question.choices, question.answer) != 1)
        cursor["answer"].refuseAsNot("exactly one of the choices");
    return question;
}

Claim readClaim(const JsonCursor& cursor) {
    using enum Claim::Kind;
    for (const auto& [kind, key] : {std::pair{Is, "is"}, {Below, "below"}, {Above, "above"}, {Near, "near"}}) {
        if (!cursor[key]) continue;
        cursor.allowOnly(kind == Near ? std::vector<std::string>{"that", key, "within"}
                                      : std::vector<std::string>{"that", key});
        const Value other = cursor[key].value().is<std::string>() ? cursor[key].value() : Value(cursor[key].number());
        return {cursor["that"].string(), kind, other, kind == Near ? cursor["within"].number() : 0};
    }
    refuse("{} claims nothing. Give it one of: is, below, above, near.", cursor.path());
}

LessonStep readStep(const JsonCursor& cursor) {
    cursor.allowOnly({"title", "text", "watch", "ask", "button", "set", "do", "result", "expect"});
    LessonStep step{cursor["title"].string(), readStrings(cursor["text"])};
    if (cursor["watch"]) step.watched = readName(cursor["watch"], kWatchTargets);
    if (cursor["ask"]) step.question = readQuestion(cursor["ask"]);
    step.button = stringOr(cursor["button"], "Do It");
    step.settings = readStrings(cursor["set"]);
    if (cursor["do"]) step.action = readAction(cursor["do"]);
    step.result = stringOr(cursor["result"]);
    std::ranges::transform(readBoundedList(cursor["expect"]), std::back_inserter(step.claims), readClaim);
    for (const char* key : {"button", "set", "result", "expect"}) {
        if (cursor[key] && !step.action) refuse(R"({} has no use, since the step has no "do".)", cursor[key].path());
    }
    return step;
}

/// Makes every check of a step that needs no training, so that a mistake shows when the lesson is opened and not in
/// front of a class. It applies the step's settings to `project`.
void validateStep(const LessonStep& step, std::optional<Project>& project, bool& hasTrained) {
    const auto requireProject = [&]() -> Project& {
        if (!project) refuse("it needs a project, and the lesson has none.");
        return *project;
    };
    if (!step.settings.empty()) step.applySettings(requireProject());
    if (!step.action) return;
    std::visit(Overloaded{
                   [&](const ShowLayer& show) {
                       if (withVariants(requireProject(), {show.variant}).graph.findLayer(show.layer) == nullptr)
                           refuse("the model has no layer '{}'.", show.layer);
                   },
                   [&](const ShowPreview& show) { withVariants(requireProject(), {show.variant}); },
                   [&](const TrainVariants& train) {
                       checkTrainable(withVariants(requireProject(), train.variants));
                       hasTrained = true;
                   },
                   [&](const SweepVariants& sweep) { planLessonSweep(sweep, requireProject()); },
                   [&](const FixOverflow&) {
                       if (!hasTrained) refuse("there is nothing to fix, since no step before it trains.");
                   },
                   [](const auto&) {},
               },
               *step.action);
}

Lesson readLesson(const Value& document, const Path& folder) {
    const JsonCursor root(document);
    if (!document.is<Config>() || !root[kVersionKey])
        refuse(R"(this is not a Mantissa lesson: it has no "{}" key.)", kVersionKey);
    if (const int64_t version = root[kVersionKey].integer(1, kMaxCount); version > kLessonVersion)
        refuse("it is for a newer Mantissa, in format {}. This one reads up to {}.", version, kLessonVersion);
    root.allowOnly({kVersionKey, "title", "summary", "project", "steps"});
    Lesson lesson{root["title"].string(), stringOr(root["summary"])};
    if (const JsonCursor project = root["project"]; project.value().is<std::string>()) {
        lesson.project =
            openModel(isExampleName(project.string()) ? Path(project.string()) : folder / project.string());
    } else if (project) {
        lesson.project = within("project", [&] { return parseProject(writeJson(project.value()), folder); });
        loadWeights(*lesson.project);
        if (lesson.project->title.empty()) lesson.project->title = lesson.title;
    }
    std::optional<Project> dryRunProject = lesson.project;
    bool hasTrained = false;
    for (const JsonCursor& cursor : readBoundedList(root["steps"])) {
        lesson.steps.push_back(readStep(cursor));
        within(cursor.path(), [&] { validateStep(lesson.steps.back(), dryRunProject, hasTrained); });
    }
    if (lesson.steps.empty()) refuse("it has no steps.");
    return lesson;
}

}  // namespace

void LessonStep::applySettings(Project& project) const {
    for (const std::string& setting : settings) within(setting, [&] { applySetting(project, setting); });
}

Project withVariants(Project project, const std::vector<std::string>& names) {
    for (const std::string& name : names) project.variant(name);
    std::erase_if(project.variants, [&](const Variant& each) { return std::ranges::count(names, each.name) == 0; });
    return project;
}

std::vector<Project> planLessonSweep(const SweepVariants& sweep, const Project& project) {
    std::vector<SweepParameter> variations;
    if (!sweep.variation.empty()) variations.push_back(SweepParameter::parse(sweep.variation));
    return planSweep(withVariants(project, sweep.variants), variations, sweep.seeds);
}

bool isLessonFile(const Path& path) {
    return hasExtensionOf(FileKind::Lesson, path);
}

Lesson openLesson(const Path& path) {
    return within(path.string(), [&] {
        requireReadableFile(path);
        return readLesson(parseJson(readAll(streamFile(path), kMaxLessonBytes)),
                          std::filesystem::absolute(path).parent_path());
    });
}

}  // namespace mantissa
