#include "app/lessons/lesson.h"

#include <algorithm>

#include "engine/io/bundled_files.h"
#include "engine/io/file_formats.h"
#include "engine/io/project/data_json.h"
#include "engine/io/project/project_file.h"
#include "engine/io/project/project_json.h"
#include "engine/numerics/number_representation.h"
#include "engine/runs/comparison/sweep.h"
#include "engine/support/overloaded.h"
#include "engine/training/preflight_checks.h"

namespace mantissa {
namespace {

constexpr const char* kVersionKey = "mantissa_lesson";
constexpr size_t kMostItems = 100;

std::string stringOr(const JsonCursor& place, const std::string& otherwise = {}) {
    return place ? place.string() : otherwise;
}

std::vector<JsonCursor> fewItems(const JsonCursor& place) {
    std::vector<JsonCursor> items = place.items();
    if (items.size() > kMostItems) refuse("{} has {} items; the limit is {}.", place.path(), items.size(), kMostItems);
    return items;
}

/// One string stands for a list of one.
std::vector<std::string> readStrings(const JsonCursor& place) {
    if (place.value().is<std::string>()) return {place.string()};
    std::vector<std::string> strings;
    std::ranges::transform(fewItems(place), std::back_inserter(strings), &JsonCursor::string);
    return strings;
}

std::string readNumberAsWritten(const JsonCursor& place) {
    if (!place.value().is<std::string>()) return exactDigits(place.number());
    within(place.path(), [&] { return parseNumber(place.string()); });
    return place.string();
}

ShowSum readSum(const JsonCursor& place) {
    place.allowOnly({"sum", "format", "from", "times"});
    const std::string format = place["format"].string();
    return {within(place["format"].path(), [&] { return Format::parse(format); }),
            place["from"] ? readNumberAsWritten(place["from"]) : "0", readNumberAsWritten(place["sum"]),
            place["times"].integer(1, kMaxAdditions)};
}

std::vector<std::string> readVariants(const JsonCursor& place) {
    std::vector<std::string> names = readStrings(place);
    if (names.empty()) place.refuseAsNot("the name of a variant, or a list of them");
    return names;
}

LessonAction readAction(const JsonCursor& place) {
    if (place["sum"]) return readSum(place);
    if (place["number"]) {
        place.allowOnly({"number"});
        return ShowNumber{readNumberAsWritten(place["number"])};
    }
    if (place["show"]) {
        place.allowOnly({"show", "variant"});
        return ShowLayer{place["show"].string(), place["variant"].string()};
    }
    if (place["preview"]) {
        place.allowOnly({"preview", "narrow_coordinates"});
        return ShowPreview{place["preview"].string(),
                           place["narrow_coordinates"] && place["narrow_coordinates"].flag()};
    }
    if (place["train"]) {
        place.allowOnly({"train"});
        return TrainVariants{readVariants(place["train"])};
    }
    if (place["sweep"]) {
        place.allowOnly({"sweep", "seeds", "vary"});
        return SweepVariants{readVariants(place["sweep"]), place["seeds"].integer(1, kMaxSweepSeeds),
                             stringOr(place["vary"])};
    }
    if (!place["fix"] || !place["fix"].flag())
        refuse("{} does nothing. Give it one of: number, sum, show, preview, train, sweep, fix.", place.path());
    place.allowOnly({"fix"});
    return FixOverflow{};
}

Question readQuestion(const JsonCursor& place) {
    place.allowOnly({"question", "choices", "answer"});
    Question question{place["question"].string(), readStrings(place["choices"]), stringOr(place["answer"])};
    if (!question.choices.empty() && place["answer"] && std::ranges::count(question.choices, question.answer) != 1)
        place["answer"].refuseAsNot("exactly one of the choices");
    return question;
}

Claim readClaim(const JsonCursor& place) {
    using enum Claim::Kind;
    for (const auto& [kind, key] : {std::pair{Is, "is"}, {Below, "below"}, {Above, "above"}, {Near, "near"}}) {
        if (!place[key]) continue;
        place.allowOnly(kind == Near ? std::vector<std::string>{"that", key, "within"}
                                     : std::vector<std::string>{"that", key});
        const Value other = place[key].value().is<std::string>() ? place[key].value() : Value(place[key].number());
        return {place["that"].string(), kind, other, kind == Near ? place["within"].number() : 0};
    }
    refuse("{} claims nothing. Give it one of: is, below, above, near.", place.path());
}

LessonStep readStep(const JsonCursor& place) {
    place.allowOnly({"title", "text", "watch", "ask", "button", "set", "do", "result", "expect"});
    LessonStep step{place["title"].string(), readStrings(place["text"])};
    if (place["watch"]) step.watched = readName(place["watch"], kWatched);
    if (place["ask"]) step.question = readQuestion(place["ask"]);
    step.button = stringOr(place["button"], "Do It");
    step.settings = readStrings(place["set"]);
    if (place["do"]) step.action = readAction(place["do"]);
    step.result = stringOr(place["result"]);
    std::ranges::transform(fewItems(place["expect"]), std::back_inserter(step.claims), readClaim);
    for (const char* key : {"button", "set", "result", "expect"}) {
        if (place[key] && !step.action) refuse(R"({} has no use, since the step has no "do".)", place[key].path());
    }
    return step;
}

/// Finds what can be found without training, so that a class does not meet it first.
void rehearse(const LessonStep& step, std::optional<Project>& project, bool& hasTrained) {
    const auto subject = [&]() -> Project& {
        if (!project) refuse("it needs a project, and the lesson has none.");
        return *project;
    };
    if (!step.settings.empty()) step.applySettings(subject());
    if (!step.action) return;
    std::visit(Overloaded{
                   [&](const ShowLayer& show) {
                       if (withVariants(subject(), {show.variant}).graph.findLayer(show.layer) == nullptr)
                           refuse("the model has no layer '{}'.", show.layer);
                   },
                   [&](const ShowPreview& show) { withVariants(subject(), {show.variant}); },
                   [&](const TrainVariants& train) {
                       checkTrainable(withVariants(subject(), train.variants));
                       hasTrained = true;
                   },
                   [&](const SweepVariants& sweep) { experimentsOf(sweep, subject()); },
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
    std::optional<Project> rehearsed = lesson.project;
    bool hasTrained = false;
    for (const JsonCursor& place : fewItems(root["steps"])) {
        lesson.steps.push_back(readStep(place));
        within(place.path(), [&] { rehearse(lesson.steps.back(), rehearsed, hasTrained); });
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

std::vector<Project> experimentsOf(const SweepVariants& sweep, const Project& project) {
    std::vector<Variation> variations;
    if (!sweep.variation.empty()) variations.push_back(Variation::parse(sweep.variation));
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
