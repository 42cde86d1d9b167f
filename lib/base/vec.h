/* Growable arrays. A zeroed one is empty and ready. Growing moves the items; a failure leaves the array unchanged. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

#define VEC(type)                                                                                                      \
    struct {                                                                                                           \
        typeof(type) *at;                                                                                              \
        size_t len, cap;                                                                                               \
    }

/* Returns `items` moved to room for len + extra and raises *cap, or returns it as it was when memory is short. */
void *vec_grow(void *items, size_t len, size_t *cap, size_t extra, size_t item_bytes);

/* Makes room for `extra` more items; false when memory is short. These macros evaluate their arguments repeatedly. */
#define vec_reserve(v, extra)                                                                                          \
    ((v)->cap - (v)->len >= (extra) ||                                                                                 \
     ((v)->at = (typeof((v)->at))vec_grow((void *)(v)->at, (v)->len, &(v)->cap, extra, sizeof(typeof(*(v)->at))),      \
      (v)->cap - (v)->len >= (extra)))
#define vec_push(v, ...) (vec_reserve(v, 1) && ((v)->at[(v)->len] = (__VA_ARGS__), (v)->len += 1, true))
/* Past the last item. An empty one may be NULL, to which not even 0 may be added. */
#define vec_end(v) ((v)->len ? (v)->at + (v)->len : (v)->at)
#define vec_deinit(v) (free((void *)(v)->at), (v)->at = NULL, (v)->len = (v)->cap = 0)

/* For SCOPED on any pointer from malloc. */
static inline void free_scoped(void *pointer_to_pointer) {
    free(*(void **)pointer_to_pointer);
}

/* For SCOPED on any VEC, whose first member is its pointer. */
#define vec_scoped free_scoped

/* The last item whose key is at most `key`, or NULL. Items ascend by their first member, a uint64_t. */
void *vec_floor_of(const void *items, size_t len, size_t item_bytes, uint64_t key);
#define vec_floor(v, key) ((typeof((v)->at))vec_floor_of((v)->at, (v)->len, sizeof *(v)->at, key))
