// Allocates one cold object, which is smaller than what the cold allocator allocates when it starts.
#include <cstddef>

enum class __hot_cold_t : unsigned char {};
void *operator new(std::size_t, __hot_cold_t);

int main() {
    operator delete(operator new(24, __hot_cold_t{1}));
}
