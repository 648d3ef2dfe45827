#pragma once

namespace mantissa {

/// Combines several lambdas into one visitor for std::visit.
template <class... Cases>
struct Overloaded : Cases... {
    using Cases::operator()...;
};

template <class... Cases>
Overloaded(Cases...) -> Overloaded<Cases...>;

}  // namespace mantissa
