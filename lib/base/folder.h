/* Listing and removing folders. Thread: any. */
#pragma once

#include "lib/base/file.h"
#include "lib/base/intern.h"

/* A zeroed one is empty. */
struct folder_listing {
    VEC(const char *) names; /* sorted, without "." and ".." */
    struct string_set strings;
};

/* A folder that does not exist is empty. *out starts zeroed, and the caller ends it even after a failure. */
bool folder_list(const char *path, struct folder_listing *out, struct err *err);
void folder_listing_deinit(struct folder_listing *listing);
/* Removes what it can of the folder and all in it. It follows no link. */
void folder_remove(const char *path);
/* Removes the drafts (lib/base/file.h) that a crash left in the folder. */
void folder_remove_drafts(const char *path);
