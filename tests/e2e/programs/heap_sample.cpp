// Keeps 128 MB in objects of several sizes, and prints tcmalloc's heap sample or, given an argument, its growth.
#include <gperftools/malloc_extension.h>

#include <cstdio>
#include <string>

static char *volatile last;

__attribute__((noinline)) static void keep_objects(size_t count, size_t bytes) {
    for (size_t i = 0; i < count; i++)
        last = new char[bytes];
}

int main(int argc, char **) {
    keep_objects(32000, 1000);
    keep_objects(320, 100000);
    keep_objects(16, 4000000);
    std::string text;
    if (argc > 1)
        MallocExtension::instance()->GetHeapGrowthStacks(&text);
    else
        MallocExtension::instance()->GetHeapSample(&text);
    return std::fputs(text.c_str(), stdout) < 0;
}
