/* jansson's parser goes on after a failed allocation, and then writes past a string
 * (github.com/akheron/jansson/issues/362). So it never sees one: we jump out of it, and free what it has taken. */
#include "lib/base/json.h"
#include "lib/base/vec.h"

#include <pthread.h>
#include <setjmp.h>
#include <stdlib.h>

/* What the parser releases is kept until its end, so that every block in `taken` can still be freed. */
static _Thread_local struct {
    jmp_buf *out_of_memory; /* NULL outside the parser */
    VEC(void *) taken, released;
} parse;

static void *take(size_t bytes) {
    void *block = malloc(bytes);
    if (!parse.out_of_memory || (block && vec_push(&parse.taken, block)))
        return block;
    free(block);
    longjmp(*parse.out_of_memory, 1);
}

static void release(void *block) {
    if (!parse.out_of_memory)
        free(block);
    else if (!vec_push(&parse.released, block))
        longjmp(*parse.out_of_memory, 1);
}

static void set_allocator(void) {
    json_set_alloc_funcs(take, release);
}

static void end_parse(void **unused_blocks, size_t count) {
    parse.out_of_memory = NULL;
    for (size_t i = 0; i < count; i++)
        free(unused_blocks[i]);
    vec_deinit(&parse.taken);
    vec_deinit(&parse.released);
}

bool json_parse(struct bytes text, json_t **out, struct err *err) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    jmp_buf out_of_memory;
    json_error_t problem;
    pthread_once(&once, set_allocator);
    if (setjmp(out_of_memory)) {
        end_parse(parse.taken.at, parse.taken.len);
        return err_nomem(err);
    }
    parse.out_of_memory = &out_of_memory;
    json_t *json = json_loadb(text.len ? (const char *)text.data : "", text.len, 0, &problem);
    end_parse(parse.released.at, parse.released.len);
    if (!json)
        return err_set(err, ERR_MALFORMED, "%s, at byte %d", problem.text, problem.position);
    *out = json;
    return true;
}
