#pragma once

#include "engine/data/text/corpus.h"

namespace mantissa {

/// By default, one in this many of the pairs is held out.
inline constexpr int64_t kDatesForEachHeldOut = 11;

/// Generates a translation task: 22,000 different dates from 1950 to 2049, shuffled, each written in one of four styles
/// and paired with its ISO 8601 form.
std::vector<SentencePair> generateDates();

}  // namespace mantissa
