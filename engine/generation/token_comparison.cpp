#include "engine/generation/token_comparison.h"

#include <algorithm>
#include <cmath>
#include <deque>

#include "engine/io/unicode.h"

namespace mantissa {
namespace {

/// The outcome of one step. It has no probabilities if a logit is NaN or +infinity. A model may rule a token out with
/// -infinity.
struct TokenChoice {
    int32_t id = 0;
    std::vector<float> probabilities{};
};

TokenChoice chooseGreedily(std::vector<float> logits) {
    const auto id = static_cast<int32_t>(std::ranges::max_element(logits) - logits.begin());
    const double highest = logits[id];
    double sum = 0;
    for (const float logit : logits) sum += std::exp(logit - highest);
    if (!std::isfinite(sum)) return {};
    for (float& value : logits) value = static_cast<float>(std::exp(value - highest) / sum);
    return {id, std::move(logits)};
}

/// Steps the variants and the twin together, so that few steps' probabilities are kept: each has tens of thousands. The
/// twin runs a few tokens ahead, and a variant that agrees with it gets those tokens' logits from a single pass.
class TokenComparison {
public:
    TokenComparison(const DecodeRequest& request, const std::string& input, Backend& backend,
                    const Cancelled& cancelled)
        : model_(std::get<TokenModel>(request.model)),
          tokenizer_(Tokenizer::load(model_.tokenizer)),
          prompt_(tokenizer_.encode(input)),
          writers_(request.variants),
          cancelled_(cancelled),
          arena_(backend),
          result_{charactersOf(input), model_.hasEncoder, TextUnit::Token} {
        if (input.empty() || prompt_.empty()) refuse("the text is empty. Give at least one word.");
        if (std::ssize(prompt_) > model_.maxSourceLength)
            refuse("the text has {} tokens, but the model takes at most {}. Shorten it.", prompt_.size(),
                   model_.maxSourceLength);
        const std::vector<int64_t>& start = model_.tokenizer.decoderStartIds;
        start_ = model_.hasEncoder ? TokenIds(start.begin(), start.end()) : prompt_;
        // A lookup past the end of an embedding gives NaN, which would pass for an overflow.
        if (const int32_t id = std::max(std::ranges::max(prompt_), std::ranges::max(start_));
            id >= model_.vocabularySize)
            refuse("the text has the token {}, but the model has only {} tokens.", id, model_.vocabularySize);
        twinIds_ = start_;
        startText_ = tokenizer_.decode(start_);
        for (const DecodeVariant& variant : writers_) result_.variants.push_back({variant.name});
        writers_.push_back(request.twin());
        for (const DecodeVariant& writer : writers_) {
            requireNotCancelled();
            decoders_.emplace_back(model_, prompt_, writer.policies, *writer.weights, arena_);
        }
    }

    DecodeResult run(int64_t length, const DecodeProgress& progress) && {
        // The last token is never read, so it needs no position.
        const int64_t room = model_.maxLength - std::ssize(start_) + 1;
        result_.isComplete = false;
        for (int64_t step = 0; step < length && isAnyWriting(); ++step) {
            if (step >= room) {
                result_.notice = fmt::format("It stops here, as the model takes at most {} tokens.", model_.maxLength);
                break;
            }
            if (twinAhead_.empty() && isWriting(result_.twin)) runTwinAhead(std::min(length, room) - step);
            takeStep();
            if (progress) progress(result_);
        }
        for (size_t variant = 0; variant < result_.variants.size(); ++variant) measureStateErrors(variant);
        result_.isComplete = true;
        return std::move(result_);
    }

private:
    void requireNotCancelled() const {
        if (cancelled_ && cancelled_()) refuse("it was cancelled.");
    }

    bool isEnd(int32_t id) const { return std::ranges::count(model_.tokenizer.eosIds, id) > 0; }

    bool isWriting(const VariantOutput& output) const {
        return !output.hitNonFinite && (output.steps.empty() || !isEnd(output.steps.back().id));
    }

    bool isAnyWriting() const {
        return isWriting(result_.twin) ||
               std::ranges::any_of(result_.variants, [&](const VariantOutput& output) { return isWriting(output); });
    }

    TokenIds sequenceOf(const VariantOutput& output) const {
        TokenIds ids = start_;
        for (const VariantOutput::Step& step : output.steps) ids.push_back(step.id);
        return ids;
    }

    bool isSameAsTwin(size_t writer) const {
        return writers_[writer].policies == writers_.back().policies &&
               writers_[writer].weights == writers_.back().weights;
    }

    /// Takes at most so many steps, up to the end of the length that one pass covers.
    void runTwinAhead(int64_t steps) {
        for (; steps > 0; --steps) {
            requireNotCancelled();
            const TokenChoice& choice = twinAhead_.emplace_back(chooseGreedily(decoders_.back().nextLogits(twinIds_)));
            twinIds_.push_back(choice.id);
            if (choice.probabilities.empty() || isEnd(choice.id) || twinIds_.size() % TokenDecoder::kLengthStep == 1)
                return;
        }
    }

    void takeStep() {
        std::vector<std::vector<float>> probabilities(writers_.size());
        for (size_t i = 0; i < writers_.size(); ++i) {
            VariantOutput& output = result_.output(i);
            if (!isWriting(output)) continue;
            requireNotCancelled();
            TokenIds ids = sequenceOf(output);
            TokenChoice choice =
                isSameAsTwin(i) ? twinAhead_.front() : chooseGreedily(decoders_[i].nextLogits(ids, twinIds_));
            probabilities[i] = std::move(choice.probabilities);
            output.hitNonFinite = probabilities[i].empty();
            if (output.hitNonFinite) continue;
            ids.push_back(choice.id);
            // A token's text depends on those before it: at the start, SentencePiece drops a space.
            std::u32string text = tokenizer_.decode(ids);
            text.erase(text.begin(), std::ranges::mismatch(text, startText_).in1);
            output.addStep(ids.back(), std::move(text));
        }
        if (!twinAhead_.empty()) twinAhead_.pop_front();
        if (std::ranges::all_of(probabilities, [](const auto& each) { return each.empty(); })) return;
        result_.compareStep(probabilities, [&](int32_t id) { return tokenizer_.label(id); });
    }

    void measureStateErrors(size_t variant) {
        requireNotCancelled();
        VariantOutput& output = result_.variants[variant];
        TokenIds ids = sequenceOf(output);
        if (!output.steps.empty() && !output.hitNonFinite) ids.pop_back();  // Nothing was predicted from the last.
        const auto& [name, policies, weights] = writers_[variant];
        const Policies float32{.global = {}, .framework = policies.framework};
        const std::vector<NamedArray> traces = decoders_[variant].trace(ids);
        const std::vector<NamedArray> reference =
            weights == writers_.back().weights && float32 == writers_.back().policies
                ? decoders_.back().trace(ids)
                : TokenDecoder(model_, prompt_, float32, *weights, arena_).trace(ids);
        for (size_t i = 0; i < traces.size(); ++i)
            output.stateErrors.push_back(relativeStateError(traces[i], reference[i].array));
    }

    const TokenModel& model_;
    Tokenizer tokenizer_;
    TokenIds prompt_;
    TokenIds start_;  // What the decoder reads before its first step.
    std::u32string startText_;
    std::vector<DecodeVariant> writers_;  // The variants, and then the twin.
    const Cancelled& cancelled_;
    Arena arena_;
    std::deque<TokenDecoder> decoders_;
    DecodeResult result_;
    std::deque<TokenChoice> twinAhead_;  // The twin's steps that result_ does not have yet.
    TokenIds twinIds_;                   // Its sequence, with those steps.
};

}  // namespace

DecodeResult compareByTokens(const DecodeRequest& request, const std::string& input, int64_t length, Backend& backend,
                             const Cancelled& cancelled, const DecodeProgress& progress) {
    return TokenComparison(request, input, backend, cancelled).run(length, progress);
}

}  // namespace mantissa
