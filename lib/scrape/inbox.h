/* The reader's socket in the samplers' folder, and the announcements that come over it. Nothing here waits. */
#pragma once

#include "lib/base/sampler_folder.h"
#include "lib/base/vec.h"

/* Start from INBOX_INIT. */
struct inbox {
    int listener, events;
    VEC(int) connections; /* whose message has not come yet */
};

#define INBOX_INIT {.listener = -1, .events = -1}

struct received {
    struct announcement message; /* its table's name ends with a NUL, and its build ids are valid */
    pid_t pid;                   /* 0 if the sender is in a namespace that we cannot see */
    int connection;
    int files[ANNOUNCEMENT_MAX_FILES]; /* set one to -1 to keep it; likewise the connection */
    size_t file_count;
};

/* `events` is an epoll descriptor, which becomes readable when there may be something to receive. */
bool inbox_init(struct inbox *inbox, int folder, int events, struct err *err);
void inbox_deinit(struct inbox *inbox);
/* False if there is none now. */
bool inbox_receive(struct inbox *inbox, struct received *out);
void received_deinit(struct received *received);
