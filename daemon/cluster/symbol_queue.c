#include "daemon/cluster/symbol_queue.h"

#include "lib/symbols/inventory.h"

struct queued_offer {
    struct symbol_offer offer;
    uint32_t file;
};

struct file_identity {
    struct build_id build_id;
    struct short_text key;
};

struct queue_listing {
    struct symbol_queue *queue;
    VEC(struct build_id) build_ids;
    struct build_id current;
};

static void listing_deinit(struct queue_listing *listing) {
    vec_deinit(&listing->build_ids);
}

void symbol_queue_deinit(struct symbol_queue *queue) {
    vec_deinit(&queue->offers);
    vec_deinit(&queue->outcomes);
    string_set_deinit(&queue->strings);
    string_set_deinit(&queue->files);
}

static bool note_build_id(void *context, const struct symbols_row *row, struct err *err) {
    return vec_push(&((struct queue_listing *)context)->build_ids, row->build_id) || err_nomem(err);
}

static bool note_file(void *context, const struct symbols_file *file, struct err *err) {
    const struct queue_listing *listing = context;
    struct symbol_queue *queue = listing->queue;
    struct file_identity identity = {.build_id = listing->current};
    const char *base = path_base(file->path); /* the hash of the content, and a suffix */
    snprintf(identity.key.s, sizeof identity.key.s, "%.*s", (int)strcspn(base, "."), base);
    struct queued_offer queued = {.offer = {.build_id = listing->current,
                                            .is_part = file->is_part,
                                            .name = file->name,
                                            .key = identity.key.s,
                                            .path = file->path}};
    if (!vec_reserve(&queue->outcomes, 1) ||
        !string_set_add(&queue->files, &identity, sizeof identity, &queued.file, err))
        return err_nomem(err);
    if (queued.file == queue->outcomes.len)
        queue->outcomes.at[queue->outcomes.len++] = DELIVERY_FAILED;
    return queue->outcomes.at[queued.file] != DELIVERY_FAILED ||
           (string_set_keep(&queue->strings, &queued.offer.name, err) &&
            string_set_keep(&queue->strings, &queued.offer.key, err) &&
            string_set_keep(&queue->strings, &queued.offer.path, err) &&
            (vec_push(&queue->offers, queued) || err_nomem(err)));
}

static bool list(struct symbol_queue *queue, struct err *err) {
    SCOPED(listing_deinit) struct queue_listing listing = {.queue = queue};
    queue->generation = symbols_generation(queue->symbols);
    queue->offers.len = queue->next = 0;
    string_set_deinit(&queue->strings);
    queue->strings = (struct string_set){0};
    queue->listed = symbols_list(queue->symbols, note_build_id, &listing, err);
    for (size_t i = 0; queue->listed && i < listing.build_ids.len; i++) {
        listing.current = listing.build_ids.at[i];
        queue->listed = symbols_list_files(queue->symbols, &listing.current, note_file, &listing, err);
    }
    return queue->listed;
}

bool symbol_queue_peek(struct symbol_queue *queue, const struct symbol_offer **out, struct err *err) {
    bool outdated = queue->next == queue->offers.len && queue->generation != symbols_generation(queue->symbols);
    if ((!queue->listed || outdated) && !list(queue, err))
        return false;
    *out = queue->next < queue->offers.len ? &queue->offers.at[queue->next].offer : NULL;
    return true;
}

void symbol_queue_settle(struct symbol_queue *queue, enum upstream_delivery outcome) {
    queue->outcomes.at[queue->offers.at[queue->next++].file] = outcome;
    /* The file may have made way for a better one. */
    if (outcome == DELIVERY_FAILED)
        queue->listed = false;
}

void symbol_queue_restart(struct symbol_queue *queue) {
    for (size_t i = 0; i < queue->outcomes.len; i++)
        queue->outcomes.at[i] = DELIVERY_FAILED;
    queue->listed = false;
}

void symbol_queue_offer_again(struct symbol_queue *queue, const struct build_id *build_id) {
    for (size_t i = 0; i < queue->outcomes.len; i++) {
        const struct file_identity *identity = (const struct file_identity *)queue->files.items.at[i].text;
        if (queue->outcomes.at[i] != DELIVERY_REFUSED && build_id_compare(&identity->build_id, build_id) == 0) {
            queue->outcomes.at[i] = DELIVERY_FAILED;
            queue->listed = false;
        }
    }
}
