#include <algorithm>
#include <iomanip>
#include <iostream>

#include "app/cli/commands.h"
#include "app/cli/table.h"
#include "app/jobs/backends.h"
#include "engine/decoding/tryout.h"
#include "engine/files/json.h"
#include "engine/files/unicode.h"

namespace mantissa::cli {
namespace {

void printJson(const Tryout& tryout, const Answer& answer) {
    JsonFields fields{{"input", utf8(tryout.prompt)},
                      {"variant", answer.name},
                      {"twin", &answer == &tryout.twin},
                      {"text", utf8(tryout.textOf(answer))},
                      {"finite", !answer.decoded.broke}};
    const auto configOf = [](const Parting::Choice& choice) {
        return Config{{"character", utf8({&choice.character, 1})},
                      {"probability", choice.underVariant},
                      {"twin_probability", choice.underTwin}};
    };
    if (const std::optional<Parting>& parting = answer.parting) {
        fields.emplace_back("first_difference", Config{{"index", static_cast<int64_t>(parting->place)},
                                                       {"chosen", configOf(parting->variants)},
                                                       {"twin_chosen", configOf(parting->twins)}});
    }
    Config errors;
    for (const auto& [layer, byStep] : answer.stateErrors) errors[layer] = Value::List(byStep.begin(), byStep.end());
    if (!errors.empty()) fields.emplace_back("state_error", errors);
    std::cout << jsonLine(fields) << '\n';
}

void printWords(const Tryout& tryout, const Answer& answer, size_t nameWidth) {
    std::u32string written = tryout.textOf(answer);
    if (answer.parting) {
        const size_t place = answer.parting->place;
        written.replace(place, 1, U'[' + charactersOf(visibleForm(answer.parting->variants.character)) + U']');
    }
    const std::string indent(nameWidth + 4, ' ');
    std::cout << "  " << answer.name << indent.substr(charactersOf(answer.name).size() + 2);
    for (const char byte : utf8((tryout.isTranslation ? U"" : tryout.prompt) + written))
        std::cout << byte << (byte == '\n' ? indent : "");
    std::cout << '\n';
    if (answer.parting) std::cout << indent << describe(*answer.parting) << '\n';
    if (answer.decoded.broke) std::cout << indent << "It stops here, since its next scores are not finite.\n";
}

void print(const Tryout& tryout, bool asJson) {
    if (!tryout.notice.empty()) std::cerr << "mantissa: " << tryout.notice << '\n';
    size_t nameWidth = tryout.twin.name.size();
    for (const Answer& answer : tryout.variants) nameWidth = std::max(nameWidth, charactersOf(answer.name).size());
    if (!asJson) std::cout << utf8(tryout.prompt) << '\n';
    const auto printOne = [&](const Answer& answer) {
        asJson ? printJson(tryout, answer) : printWords(tryout, answer, nameWidth);
    };
    std::ranges::for_each(tryout.variants, printOne);
    printOne(tryout.twin);
}

/// On the pairs that training holds out, or on all of them if it holds out none.
void score(Contest contest, const DataSpec& data, Backend& backend, bool asJson) {
    const Corpus corpus = readCorpus(data);
    for (const std::string& notice : corpus.notices) std::cerr << "mantissa: " << notice << '\n';
    const bool heldOut = corpus.validation.size() > 0;
    const std::vector<SentencePair>& pairs = (heldOut ? corpus.validation : corpus.training).pairs;
    contest.variants.push_back({"twin", {}, contest.twinWeights});
    std::vector<Row> rows{{"Variant", "Exactly right", heldOut ? "Of the held-out pairs" : "Of all pairs", "Share"}};
    for (const Contender& contender : contest.variants) {
        const int64_t exact = countExact(contest.model, contender, pairs, backend);
        const double share = static_cast<double>(exact) / static_cast<double>(pairs.size());
        rows.push_back(
            {contender.name, text(exact), text(pairs.size()), text(std::fixed, std::setprecision(4), share)});
        if (asJson)
            std::cout << jsonLine({{"variant", contender.name},
                                   {"twin", &contender == &contest.variants.back()},
                                   {"exact", exact},
                                   {"pairs", std::ssize(pairs)},
                                   {"held_out", heldOut},
                                   {"share", share}})
                      << '\n';
    }
    if (!asJson) printTable(rows);
}

}  // namespace

int decode(const Options& options) {
    Project project = requestedProject(options);
    project.optimizerState.reset();  // It plays no part, so it needs no notice.
    if (options.texts.empty() && (project.data.empty() || textTaskOf(project.data) != DataTask::Translation))
        refuse("give --data and --out, or for a text model --text. See `mantissa predict --help`.");
    const Contest contest = within(options.model, [&] { return contestOf(project); });
    printNotices(project);
    warnIfUntrained(project, options);
    const std::unique_ptr<Backend> backend = makeBackend({options.backend, options.threads});
    DataSpec scored = project.data;
    if (options.data) std::tie(scored.validationSplit, scored.pairs) = std::pair(0, 0);  // It is a test set.
    if (options.texts.empty()) score(contest, scored, *backend, options.json);
    for (const std::string& typed : options.texts)
        print(tryText(contest, typed, options.length.value_or(kUsualContinuation), *backend), options.json);
    return 0;
}

}  // namespace mantissa::cli
