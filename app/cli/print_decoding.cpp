#include "app/cli/print_decoding.h"

#include <algorithm>
#include <iostream>

#include "app/cli/notices.h"
#include "app/cli/print_text.h"
#include "engine/data/text/corpus.h"
#include "engine/io/json.h"
#include "engine/io/unicode.h"

namespace mantissa::cli {
namespace {

void printOutputJson(const DecodeResult& result, const VariantOutput& output) {
    JsonFields fields{{"input", utf8(result.prompt)},
                      {"variant", output.name},
                      {"twin", &output == &result.twin},
                      {"text", utf8(output.text)},
                      {"finite", !output.hitNonFinite}};
    if (const std::vector<int32_t> ids = output.ids(); result.unit == TextUnit::Token)
        fields.emplace_back("ids", Value::List(ids.begin(), ids.end()));
    const auto configOf = [&](const FirstMismatch::Choice& choice) {
        Config config{{"probability", choice.underVariant}, {"twin_probability", choice.underTwin}};
        if (result.unit == TextUnit::Token) {
            config.insert({{"token", choice.label}, {"id", choice.id}});
        } else {
            config["character"] = utf8(result.alphabet.substr(choice.id, 1));
        }
        return config;
    };
    if (const std::optional<FirstMismatch>& mismatch = output.firstMismatch) {
        fields.emplace_back("first_difference", Config{{"index", static_cast<int64_t>(mismatch->position)},
                                                       {"chosen", configOf(mismatch->variantChoice)},
                                                       {"twin_chosen", configOf(mismatch->twinChoice)}});
    }
    Config errors;
    for (const auto& [layer, byStep] : output.stateErrors) errors[layer] = Value::List(byStep.begin(), byStep.end());
    if (!errors.empty()) fields.emplace_back("state_error", errors);
    std::cout << jsonLine(fields) << '\n';
}

void printOutputText(const DecodeResult& result, const VariantOutput& output, size_t nameWidth) {
    std::u32string text;
    for (size_t step = 0; step < output.steps.size(); ++step) {
        const bool differs = output.firstMismatch && output.firstMismatch->position == step;
        text +=
            differs ? U'[' + charactersOf(output.firstMismatch->variantChoice.label) + U']' : output.textOfStep(step);
    }
    const std::string indent(nameWidth + 4, ' ');
    std::cout << "  " << output.name << indent.substr(charactersOf(output.name).size() + 2);
    for (const char byte : utf8((result.isTranslation ? U"" : result.prompt) + text))
        std::cout << byte << (byte == '\n' ? indent : "");
    std::cout << '\n';
    if (output.firstMismatch) std::cout << indent << describe(*output.firstMismatch) << '\n';
    if (output.hitNonFinite) std::cout << indent << "It stops here, since its next scores are not finite.\n";
}

}  // namespace

void printDecoding(const DecodeResult& result, bool json) {
    if (!result.notice.empty()) std::cerr << "mantissa: " << result.notice << '\n';
    size_t nameWidth = result.twin.name.size();
    for (const VariantOutput& output : result.variants)
        nameWidth = std::max(nameWidth, charactersOf(output.name).size());
    if (!json) std::cout << utf8(result.prompt) << '\n';
    const auto printOne = [&](const VariantOutput& output) {
        json ? printOutputJson(result, output) : printOutputText(result, output, nameWidth);
    };
    std::ranges::for_each(result.variants, printOne);
    printOne(result.twin);
}

void printExactMatchScores(DecodeRequest request, const DataSpec& data, Backend& backend, bool json) {
    const Corpus corpus = readCorpus(data);
    printNotices(corpus.notices);
    const bool heldOut = corpus.validation.size() > 0;
    const std::vector<SentencePair>& pairs = (heldOut ? corpus.validation : corpus.training).pairs;
    request.variants.push_back(request.twin());
    std::vector<Row> rows{{"Variant", "Exactly right", heldOut ? "Of the held-out pairs" : "Of all pairs", "Share"}};
    for (const DecodeVariant& variant : request.variants) {
        const int64_t exact = countExactMatches(std::get<TextModel>(request.model), variant, pairs, backend);
        const double fraction = static_cast<double>(exact) / static_cast<double>(pairs.size());
        rows.push_back(
            {variant.name, std::to_string(exact), std::to_string(pairs.size()), fmt::format("{:.4f}", fraction)});
        if (json)
            std::cout << jsonLine({{"variant", variant.name},
                                   {"framework", kFrameworks.of(variant.policies.framework)},
                                   {"twin", &variant == &request.variants.back()},
                                   {"exact", exact},
                                   {"pairs", std::ssize(pairs)},
                                   {"held_out", heldOut},
                                   {"share", fraction}})
                      << '\n';
    }
    if (!json) printTable(rows);
}

}  // namespace mantissa::cli
