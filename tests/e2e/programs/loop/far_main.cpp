#include "far_source.h"

#include <unistd.h>

int main(int argc, char **) {
    Source *volatile source = make_source();
    source->get(10001);
    delete[] source->get(1);
    usleep(argc > 1 ? 0 : 1200000);
}
