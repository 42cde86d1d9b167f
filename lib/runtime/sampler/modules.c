#include "lib/runtime/sampler/modules.h"

#include "lib/runtime/common/binary.h"
#include "lib/runtime/sampler/hash.h"
#include "lib/runtime/sampler/pages.h"
#include "lib/runtime/sampler/sandbox.h"

#include <dlfcn.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/auxv.h>
#include <sys/param.h>
#include <unistd.h>

static PAGES(struct module_record) modules;
static size_t module_count;

/* The loader maps the program headers with the first segment. */
static struct build_id read_build_id(const struct dl_find_object *found, bool is_program) {
    const ElfW(Ehdr) *header = found->dlfo_map_start;
    if (!is_program && (memcmp(header->e_ident, ELFMAG, SELFMAG) != 0 ||
                        header->e_phoff + (header->e_phnum * sizeof(ElfW(Phdr))) > PAGE_BYTES))
        return (struct build_id){0};
    const ElfW(Phdr) *segments = pointer_to(is_program ? getauxval(AT_PHDR) : (uintptr_t)header + header->e_phoff);
    size_t count = is_program ? getauxval(AT_PHNUM) : header->e_phnum;
    struct build_id id = {0};
    for (size_t i = 0; !id.len && i < count; i++)
        if (segments[i].p_type == PT_NOTE)
            id = binary_find_build_id(
                (struct bytes){pointer_to(found->dlfo_link_map->l_addr + segments[i].p_vaddr), segments[i].p_memsz});
    return id;
}

static void read_path(const char *name, char out[static PATH_MAX]) {
    ssize_t len = 0;
    bool may_ask = sandbox_allows(NEED_FILES);
    if (may_ask && !name[0])
        len = readlink("/proc/thread-self/exe", out, PATH_MAX - 1);
    else if (may_ask && name[0] != '/' && strchr(name, '/') && getcwd(out, PATH_MAX - 1))
        len = stpcpy(out + strlen(out), "/") - out;
    len = MAX(len, 0);
    snprintf(out + len, PATH_MAX - (size_t)len, "%s", name);
}

static uint32_t add_module(struct module_record module, const char *name) {
    char path[PATH_MAX];
    struct table_module record = {.is_program = module.is_program, .build_id_bytes = module.build_id.len};
    memcpy(record.build_id, module.build_id.bytes, sizeof record.build_id);
    if (module_count == TABLE_NO_MODULE || !pages_reserve(&modules, module_count + 1))
        return TABLE_NO_MODULE;
    read_path(name, path);
    module.record_bytes = (uint32_t)(sizeof record + strlen(path) + 1);
    module.record = table_append(TABLE_MODULE, &record, sizeof record, path, strlen(path) + 1);
    if (!module.record)
        return TABLE_NO_MODULE;
    modules.at[module_count] = module;
    atomic_signal_fence(memory_order_release);
    return (uint32_t)module_count++;
}

static uint32_t number_of(const struct dl_find_object *found) {
    const char *name = found->dlfo_link_map->l_name;
    struct module_record module = {.build_id = read_build_id(found, !name[0]), .is_program = !name[0]};
    module.key =
        module.build_id.len ? hash_bytes(module.build_id.bytes, module.build_id.len) : hash_bytes(name, strlen(name));
    for (size_t i = 0; i < module_count; i++)
        if (modules.at[i].key == module.key)
            return (uint32_t)i;
    return add_module(module, name);
}

bool modules_find(uintptr_t address, struct loaded_module *out) {
    struct dl_find_object found;
    if (_dl_find_object(pointer_to(address), &found) != 0)
        return false;
    *out = (struct loaded_module){.start = (uintptr_t)found.dlfo_map_start,
                                  .end = (uintptr_t)found.dlfo_map_end,
                                  .bias = found.dlfo_link_map->l_addr,
                                  .eh_frame_header = found.dlfo_eh_frame,
                                  .number = number_of(&found)};
    return true;
}

void modules_add_loaded(void) {
    struct loaded_module added;
    for (const struct link_map *map = _r_debug.r_map; map; map = map->l_next)
        modules_find((uintptr_t)map->l_ld, &added);
}

struct module_record *modules_at(size_t number) {
    return number < module_count ? &modules.at[number] : NULL;
}

void module_path(const struct module_record *module, char out[static PATH_MAX]) {
    size_t len = module->record_bytes - sizeof(struct table_module) - 1;
    memcpy(out, table_at(module->record + sizeof(struct table_module)), len);
    out[len] = '\0';
}

bool modules_inherit(const struct sample_table *parent) {
    for (struct module_record *module = modules.at; module < modules.at + module_count; module++) {
        module->record = table_append(TABLE_MODULE, parent->base + module->record, module->record_bytes, NULL, 0);
        if (!module->record)
            return false;
    }
    return true;
}
