// Allocates and branches through a few standard containers, whose code is deeply inlined.
#include <algorithm>
#include <cstdio>
#include <map>
#include <string>
#include <vector>

using Index = std::map<std::string, std::vector<int>>;

[[gnu::noinline]] static void file(Index &index, int number) {
    index["a key too long to be stored in place " + std::to_string(number % 61)].push_back(number * 31 % 97);
}

int main() {
    Index index;
    for (int number = 0; number < 3000; number++)
        file(index, number);
    long total = 0;
    for (auto [key, numbers] : index) {
        std::sort(numbers.begin(), numbers.end());
        total += numbers[numbers.size() / 2];
    }
    std::printf("%ld\n", total);
}
