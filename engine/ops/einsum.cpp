#include "engine/ops/einsum.h"

#include <algorithm>
#include <cctype>
#include <map>
#include <span>

#include "engine/ops/array_functions.h"
#include "engine/support/error.h"

namespace mantissa {
namespace {

using AxisSizes = std::map<char, int64_t>;

/// The labels of an ellipsis's axes, which align from the last.
constexpr std::string_view kElidedAxes = "01234567";
static_assert(kElidedAxes.size() == kMaxRank);

std::string withoutLetters(std::string part, const std::string& other) {
    std::erase_if(part, [&](char letter) { return other.find(letter) != std::string::npos; });
    return part;
}

Shape shapeOfAxes(const std::string& axes, const AxisSizes& sizes) {
    Shape shape;
    for (const char letter : axes) shape.push_back(sizes.at(letter));
    return shape;
}

/// Throws an InputError if an axis has two sizes, of which neither is 1.
AxisSizes sizesOfAxes(const std::vector<Labelled>& operands) {
    AxisSizes sizes;
    for (const auto& [tensor, axes] : operands) {
        for (size_t axis = 0; const int64_t size : tensor.shape()) {
            int64_t& known = sizes.try_emplace(axes[axis], size).first->second;
            if (size != known && size != 1 && known != 1)
                refuse("axis {} of {} has the size {} in another input.", axis, describe(tensor.shape()), known);
            known = std::max(known, size);
            ++axis;
        }
    }
    return sizes;
}

/// Removes the axes that are not `needed`, by summing over them, and those that are broadcast.
Labelled reducedTo(const Labelled& x, const std::string& needed, const AxisSizes& sizes) {
    const Shape shape = x.tensor.shape();
    std::string kept;
    std::vector<size_t> summed;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
        if (needed.find(x.axes[axis]) != std::string::npos && shape[axis] == sizes.at(x.axes[axis])) {
            kept += x.axes[axis];
        } else if (shape[axis] > 1) {
            summed.push_back(axis);
        }
    }
    return {(summed.empty() ? x.tensor : sum(x.tensor, summed)).view(shapeOfAxes(kept, sizes)), kept};
}

/// Returns a term of the subscripts with `elided` labels in place of its ellipsis, if it has one.
std::string expandedTerm(const std::string& term, int64_t elided) {
    std::string axes = term;
    const size_t dots = axes.find("...");
    if (dots != std::string::npos) axes.erase(dots, 3);
    for (const char letter : axes) {
        if (std::isalpha(static_cast<unsigned char>(letter)) == 0 || std::ranges::count(axes, letter) > 1)
            refuse("'{}' must have a letter of its own for each axis.", term);
    }
    if (dots != std::string::npos && elided > 0) axes.insert(dots, kElidedAxes.substr(kMaxRank - elided));
    return axes;
}

std::vector<Labelled> labelOperands(const std::string& terms, const std::vector<Expr>& operands) {
    if (std::ranges::count(terms, ',') + 1 != std::ssize(operands))
        refuse("'{}' must have a term for each of the {} inputs.", terms, operands.size());
    std::vector<Labelled> labelled;
    for (size_t start = 0; const Expr& operand : operands) {
        const std::string term = terms.substr(start, terms.find(',', start) - start);
        const int64_t elided = std::ssize(operand.shape()) - std::ssize(expandedTerm(term, 0));
        labelled.push_back({operand, expandedTerm(term, elided)});
        if (labelled.back().axes.size() != operand.shape().size())
            refuse("'{}' does not name the axes of {}.", term, describe(operand.shape()));
        start += term.size() + 1;
    }
    return labelled;
}

std::string allLabels(std::span<const Labelled> operands) {
    std::string labels;
    for (const Labelled& operand : operands) labels += operand.axes;
    return labels;
}

/// Without an arrow, the output has the ellipsis, and then the letters that appear once, in alphabetical order.
std::string outputLabels(const std::string& subscripts, std::string given) {
    const std::string elided = commonLetters(std::string(kElidedAxes), given);
    if (const size_t arrow = subscripts.find("->"); arrow != std::string::npos) {
        const std::string output = expandedTerm(subscripts.substr(arrow + 2), std::ssize(elided));
        if (const std::string unknown = withoutLetters(output, given); !unknown.empty())
            refuse("no input has the axis '{}'.", unknown.front());
        return output;
    }
    std::ranges::sort(given);
    std::string output = elided;
    for (const char letter : withoutLetters(given, elided)) {
        if (std::ranges::count(given, letter) == 1) output += letter;
    }
    return output;
}

/// Multiplies two tensors in one matrix product, and returns the axes `output`. An axis is of one size in both, and
/// one that only one of them has must be in the output.
Expr contract(const Labelled& a, const Labelled& b, const std::string& output) {
    const AxisSizes sizes = sizesOfAxes({a, b});
    const auto count = [&](const std::string& axes) { return elementCount(shapeOfAxes(axes, sizes)); };
    const std::string shared = commonLetters(a.axes, b.axes), batch = commonLetters(shared, output),
                      summed = withoutLetters(shared, output), rows = withoutLetters(a.axes, shared),
                      columns = withoutLetters(b.axes, shared), produced = batch + rows + columns;
    const Expr left = inAxisOrder(a, batch + rows + summed).view({count(batch), count(rows), count(summed)});
    const Expr right = inAxisOrder(b, batch + summed + columns).view({count(batch), count(summed), count(columns)});
    return inAxisOrder({matmul(left, right).view(shapeOfAxes(produced, sizes)), produced}, output);
}

}  // namespace

Expr inAxisOrder(const Labelled& x, const std::string& wanted) {
    if (x.axes == wanted) return x.tensor;
    std::vector<size_t> order;
    for (const char letter : wanted) order.push_back(x.axes.find(letter));
    return {x.tensor.program(), x.tensor.program().transpose(x.tensor.id(), order)};
}

std::string commonLetters(std::string part, const std::string& other) {
    std::erase_if(part, [&](char letter) { return other.find(letter) == std::string::npos; });
    return part;
}

Expr einsum(const std::string& subscripts, const std::vector<Expr>& operands) {
    const std::string text = withoutLetters(subscripts, " ");
    const std::vector<Labelled> terms = labelOperands(text.substr(0, text.find("->")), operands);
    const AxisSizes sizes = sizesOfAxes(terms);
    const std::string output = outputLabels(text, allLabels(terms));
    const auto neededFrom = [&](size_t term) { return output + allLabels(std::span(terms).subspan(term)); };
    Labelled total = reducedTo(terms.front(), neededFrom(1), sizes);
    for (size_t i = 1; i < terms.size(); ++i) {
        const Labelled next = reducedTo(terms[i], total.axes + neededFrom(i + 1), sizes);
        total = reducedTo(total, next.axes + neededFrom(i + 1), sizes);
        const std::string axes =
            i + 1 == terms.size()
                ? output
                : commonLetters(total.axes + withoutLetters(next.axes, total.axes), neededFrom(i + 1));
        total = {contract(total, next, axes), axes};
    }
    return inAxisOrder(total, output);
}

}  // namespace mantissa
