/* The calls that end a life without running destructors, so that it is not taken for a crash. */
#include "lib/runtime/common/hooks_end.h"
#include "lib/runtime/sampler/config.h"
#include "lib/runtime/sampler/life.h"

bool runtime_end(enum ending ending) {
    life_end(ending == ENDING_EXEC ? TABLE_EXECUTED : TABLE_EXITED);
    return true;
}

void runtime_resume(void) {
    life_end(TABLE_RUNNING);
}

const struct kept_environment *runtime_environment(void) {
    return &config.environment;
}
