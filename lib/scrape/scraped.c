#include "lib/scrape/scraped.h"

#include <unistd.h>

struct scraped *scraped_add_report(struct scraped_list *list) {
    struct scraped *scraped = malloc(sizeof *scraped);
    if (scraped) {
        *scraped = (struct scraped){.envelope = ENVELOPE_INIT, .file = -1};
        TAILQ_INSERT_TAIL(list, scraped, link);
    }
    return scraped;
}

struct scraped *scraped_add_file(struct scraped_list *list, int folder, int file, const struct build_id *build_id) {
    char link[NAME_MAX];
    struct scraped *scraped = scraped_add_report(list);
    if (!scraped) {
        close(file);
        return NULL;
    }
    scraped->file = file;
    scraped->build_id = *build_id;
    snprintf(link, sizeof link, "/proc/self/fd/%d", file);
    (void)!readlink(link, scraped->path, sizeof scraped->path - 1);
    char *deleted = strstr(scraped->path, " (deleted)");
    if (deleted)
        *deleted = '\0';
    sampler_mark_offered(folder, build_id);
    return scraped;
}

void scraped_destroy(struct scraped *scraped) {
    envelope_deinit(&scraped->envelope);
    buf_deinit(&scraped->dump);
    fd_scoped(&scraped->file);
    free(scraped);
}
