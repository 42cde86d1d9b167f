#include "lib/analysis/growth.h"

#include <stdbool.h>

#define LEAST_STEADINESS 0.6
/* An even rise has a third of its growth in the last third of the time. One that is levelling off has far less. */
#define LEAST_LATE_SHARE 0.1

/* The whole is cut into thirds, or into halves if there are only three values. */
static bool rises_throughout(const uint64_t *values, size_t count) {
    size_t last = count - 1, parts = count > 3 ? 3 : 2;
    for (size_t part = 0; part < parts; part++)
        if (values[last * (part + 1) / parts] <= values[last * part / parts])
            return false;
    uint64_t late = values[last] - values[last * (parts - 1) / parts];
    return (double)late >= LEAST_LATE_SHARE * (double)(values[last] - values[0]);
}

double growth_steadiness(const uint64_t *values, size_t count) {
    if (count < GROWTH_MIN_VALUES || !rises_throughout(values, count))
        return 0;
    double balance = 0, pairs = 0;
    for (size_t later = 1; later < count; later++) {
        for (size_t earlier = 0; earlier < later; earlier++) {
            balance += (values[later] > values[earlier]) - (values[later] < values[earlier]);
            pairs++;
        }
    }
    return balance / pairs >= LEAST_STEADINESS ? balance / pairs : 0;
}
