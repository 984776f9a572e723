// Optimised C++ that is mostly inlined calls. It is looked at, never run.
#include <algorithm>
#include <functional>
#include <map>
#include <memory>
#include <sstream>
#include <string>
#include <vector>

namespace {

struct Shape {
    virtual ~Shape() = default;
    virtual double area() const = 0;
};

template <int Sides> struct Polygon : Shape {
    explicit Polygon(double side) : side(side) {}
    double area() const override { return Sides * side * side; }
    double side;
};

} // namespace

std::string describe(const std::vector<std::string> &words, const std::function<bool(int)> &wanted)
{
    struct Local {
        __attribute__((noinline)) static size_t weigh(const std::string &word) { return word.find('e') + word.size(); }
    };
    std::map<std::string, std::vector<std::unique_ptr<Shape>>> shapes;
    for (const auto &word : words)
        if (wanted(Local::weigh(word)))
            shapes[word].push_back(std::make_unique<Polygon<3>>(word.size()));
    std::vector<double> areas;
    for (const auto &entry : shapes)
        for (const auto &shape : entry.second)
            areas.push_back(shape->area());
    std::sort(areas.begin(), areas.end(), [](double a, double b) { return a > b; });
    std::ostringstream text;
    std::for_each(areas.begin(), areas.end(), [&](double area) { text << area << ' '; });
    return text.str();
}
