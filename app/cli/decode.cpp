#include <algorithm>
#include <iostream>

#include "app/cli/commands.h"
#include "app/cli/table.h"
#include "app/jobs/backends.h"
#include "engine/generation/decode_comparison.h"
#include "engine/io/json.h"
#include "engine/io/unicode.h"

namespace mantissa::cli {
namespace {

void printJson(const DecodeResult& decodeResult, const Answer& answer) {
    JsonFields fields{{"input", utf8(decodeResult.prompt)},
                      {"variant", answer.name},
                      {"twin", &answer == &decodeResult.twin},
                      {"text", utf8(decodeResult.textOf(answer))},
                      {"finite", !answer.decoded.broke}};
    const auto configOf = [](const FirstMismatch::Choice& choice) {
        return Config{{"character", utf8({&choice.character, 1})},
                      {"probability", choice.underVariant},
                      {"twin_probability", choice.underTwin}};
    };
    if (const std::optional<FirstMismatch>& firstMismatch = answer.firstMismatch) {
        fields.emplace_back("first_difference", Config{{"index", static_cast<int64_t>(firstMismatch->place)},
                                                       {"chosen", configOf(firstMismatch->variants)},
                                                       {"twin_chosen", configOf(firstMismatch->twins)}});
    }
    Config errors;
    for (const auto& [layer, byStep] : answer.stateErrors) errors[layer] = Value::List(byStep.begin(), byStep.end());
    if (!errors.empty()) fields.emplace_back("state_error", errors);
    std::cout << jsonLine(fields) << '\n';
}

void printWords(const DecodeResult& decodeResult, const Answer& answer, size_t nameWidth) {
    std::u32string written = decodeResult.textOf(answer);
    if (answer.firstMismatch) {
        const size_t place = answer.firstMismatch->place;
        written.replace(place, 1, U'[' + charactersOf(visibleForm(answer.firstMismatch->variants.character)) + U']');
    }
    const std::string indent(nameWidth + 4, ' ');
    std::cout << "  " << answer.name << indent.substr(charactersOf(answer.name).size() + 2);
    for (const char byte : utf8((decodeResult.isTranslation ? U"" : decodeResult.prompt) + written))
        std::cout << byte << (byte == '\n' ? indent : "");
    std::cout << '\n';
    if (answer.firstMismatch) std::cout << indent << describe(*answer.firstMismatch) << '\n';
    if (answer.decoded.broke) std::cout << indent << "It stops here, since its next scores are not finite.\n";
}

void print(const DecodeResult& decodeResult, bool asJson) {
    if (!decodeResult.notice.empty()) std::cerr << "mantissa: " << decodeResult.notice << '\n';
    size_t nameWidth = decodeResult.twin.name.size();
    for (const Answer& answer : decodeResult.variants)
        nameWidth = std::max(nameWidth, charactersOf(answer.name).size());
    if (!asJson) std::cout << utf8(decodeResult.prompt) << '\n';
    const auto printOne = [&](const Answer& answer) {
        asJson ? printJson(decodeResult, answer) : printWords(decodeResult, answer, nameWidth);
    };
    std::ranges::for_each(decodeResult.variants, printOne);
    printOne(decodeResult.twin);
}

/// On the pairs that training holds out, or on all of them if it holds out none.
void score(DecodeRequest decodeRequest, const DataSpec& data, Backend& backend, bool asJson) {
    const Corpus corpus = readCorpus(data);
    for (const std::string& notice : corpus.notices) std::cerr << "mantissa: " << notice << '\n';
    const bool heldOut = corpus.validation.size() > 0;
    const std::vector<SentencePair>& pairs = (heldOut ? corpus.validation : corpus.training).pairs;
    decodeRequest.variants.push_back({"twin", {}, decodeRequest.twinWeights});
    std::vector<Row> rows{{"Variant", "Exactly right", heldOut ? "Of the held-out pairs" : "Of all pairs", "Share"}};
    for (const DecodeVariant& decodeVariant : decodeRequest.variants) {
        const int64_t exact = countExact(decodeRequest.model, decodeVariant, pairs, backend);
        const double share = static_cast<double>(exact) / static_cast<double>(pairs.size());
        rows.push_back(
            {decodeVariant.name, std::to_string(exact), std::to_string(pairs.size()), fmt::format("{:.4f}", share)});
        if (asJson)
            std::cout << jsonLine({{"variant", decodeVariant.name},
                                   {"twin", &decodeVariant == &decodeRequest.variants.back()},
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
    const DecodeRequest decodeRequest = within(options.model, [&] { return decodeRequestOf(project); });
    printNotices(project);
    warnIfUntrained(project, options);
    const std::unique_ptr<Backend> backend = makeBackend({options.backend, options.threads});
    DataSpec scored = project.data;
    if (options.data) std::tie(scored.validationSplit, scored.pairs) = std::pair(0, 0);  // It is a test set.
    if (options.texts.empty()) score(decodeRequest, scored, *backend, options.json);
    for (const std::string& typed : options.texts)
        print(decodeAndCompare(decodeRequest, typed, options.length.value_or(kUsualContinuation), *backend),
              options.json);
    return 0;
}

}  // namespace mantissa::cli
