/* A few hours in the life of a store: it is created, takes dumps, compacts, downsamples and expires them, sweeps their
 * stacks, shrinks, and is opened again. Each dump has a stack of its own, so what a store holds can be read off. */
#pragma once

#include "tests/unit/support/made_store.h"

enum { STORY_DUMPS = 48 };

/* It can go on after a step has failed, and then tries that step again. */
struct story {
    struct made_store made;
    unsigned sent, acknowledged; /* dumps */
    unsigned settled;            /* hours whose upkeep is done */
};

/* Also sets the clock. `vfs` may be NULL. */
struct story story_begin(const char *vfs);
bool story_is_over(const struct story *story);
/* Opens the store, commits a batch, or does one step of upkeep. */
bool story_step(struct story *story, struct err *err);

/* Ends the test unless the store is sound, has each acknowledged dump that is within the retention exactly once, and
 * has each other one whole or not at all. */
void story_check(const struct story *story, struct made_store *made);
/* Sends what was not acknowledged, and the last that was, to that store; each must then be there once. */
void story_send_again(const struct story *story, struct made_store *made);
