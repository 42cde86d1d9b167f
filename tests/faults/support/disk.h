/* A SQLite VFS that knows which writes have been synced, and so what a power cut could leave. It passes every call on
 * to the real one. It serves one folder and one thread. */
#pragma once

#include <stdint.h>

#define DISK_VFS "power-cut"

/* What becomes of the changes since each file's last sync. */
enum survival {
    SURVIVE_NONE,
    SURVIVE_FIRST, /* they arrive in order, up to some sector */
    SURVIVE_ANY,   /* each sector arrives or not */
    SURVIVE_MOST,  /* all but a few do */
    SURVIVALS
};

/* Registers the VFS. `before_sync` is called whenever the most is at stake, and may use other stores. */
void disk_start(void (*before_sync)(void));
void disk_stop(void);
/* Writes the files into `folder` as they might be after a cut now. Returns how many sectors were lost. */
uint64_t disk_cut(const char *folder, enum survival survival, uint64_t *seed);
