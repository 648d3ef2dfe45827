#include "engine/numerics/running_sum.h"

#include <cmath>

#include "engine/numerics/random.h"

namespace mantissa {

RunningSum::RunningSum(Format format, double start, double addend) : format_(format), start_(start), addend_(addend) {
    totals_.fill(roundTo(start, format));
}

void RunningSum::add() {
    auto& [nearest, stochastic, kahan] = totals_;
    const double next = roundTo(nearest + addend_, format_);
    if (next == nearest && addend_ != 0 && std::isfinite(next) && !stalledAfter_) stalledAfter_ = additions_;
    nearest = next;

    stochastic = roundTo(stochastic + addend_, format_, {RoundingMode::Stochastic}, RandomKey(additions_).bits32(0));

    const double compensated = addend_ + compensation_, moved = roundTo(kahan + compensated, format_);
    compensation_ = std::isfinite(moved) ? roundTo(compensated - (moved - kahan), format_) : 0;
    kahan = moved;
    ++additions_;
}

}  // namespace mantissa
