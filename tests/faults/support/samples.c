#include "tests/faults/support/samples.h"

#include "lib/decode/raw_memprof.h"
#include "lib/symbols/elf_file.h"
#include "tests/unit/support/check.h"

#include <fcntl.h>
#include <gelf.h>

enum { RAW_VERSION = 5, SITES = 6, MIB_BYTES = 144, MIB_SIZE_AT = 28, MIB_LIFETIME_AT = 52, SEGMENT_ID_BYTES = 32 };

#define MAP "\nMAPPED_LIBRARIES:\n6000-8000 r-xp 00001000 fe:01 77   /srv/shop\n"

struct bytes sample_program(void) {
    static struct file_content program;
    struct err err;
    assert_ok(program.bytes.len || file_load(SUBJECT_PATH, &program, &err));
    return program.bytes;
}

static GElf_Shdr code_section(void) {
    SCOPED(fd_scoped) int fd = open(SUBJECT_PATH, O_RDONLY | O_CLOEXEC);
    SCOPED(elf_scoped) Elf *elf = NULL;
    GElf_Shdr header = {0};
    struct err err;
    assert_ok(elf_open(fd, ELF_C_READ, &elf, &err));
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));)
        if (strcmp(elf_section_name(elf, section), ".text") == 0)
            gelf_getshdr(section, &header);
    assert_true(header.sh_size > 0);
    return header;
}

static void append_segments(struct buf *out, const GElf_Shdr *code) {
    struct elf_file program;
    struct err err;
    uint8_t id[SEGMENT_ID_BYTES] = {0};
    assert_ok(elf_file_read_path(SUBJECT_PATH, &program, &err));
    memcpy(id, program.build_id.bytes, program.build_id.len);
    const uint64_t words[] = {1, code->sh_addr, code->sh_addr + code->sh_size, 0, program.build_id.len};
    for (size_t i = 0; i < COUNT_OF(words); i++)
        buf_u64le(out, words[i]);
    buf_append(out, id, sizeof id);
}

static void append_mibs(struct buf *out) {
    buf_u64le(out, SITES);
    for (int site = 1; site <= SITES; site++) {
        const uint8_t mib[MIB_BYTES] = {site, [MIB_SIZE_AT] = site * 16, [MIB_LIFETIME_AT + 2] = site};
        buf_u64le(out, site);
        buf_append(out, mib, sizeof mib);
    }
}

static void append_stacks(struct buf *out, const GElf_Shdr *code) {
    uint64_t seed = 1;
    buf_u64le(out, SITES);
    for (uint64_t site = 1; site <= SITES; site++) {
        buf_u64le(out, site);
        buf_u64le(out, site);
        for (uint64_t frame = 0; frame < site; frame++)
            buf_u64le(out, code->sh_addr + 1 + random_below(&seed, code->sh_size - 1));
    }
}

static struct buf raw_dump(void) {
    GElf_Shdr code = code_section();
    SCOPED(buf_deinit) struct buf body = {0};
    append_segments(&body, &code);
    size_t mibs_at = RAW_HEADER_BYTES + body.len;
    append_mibs(&body);
    size_t stacks_at = RAW_HEADER_BYTES + body.len;
    append_stacks(&body, &code);
    const uint64_t head[] = {RAW_MAGIC, RAW_VERSION, RAW_HEADER_BYTES + body.len, RAW_HEADER_BYTES, mibs_at, stacks_at};
    struct buf dump = {0};
    for (size_t i = 0; i < COUNT_OF(head); i++)
        buf_u64le(&dump, head[i]);
    buf_append(&dump, body.data, body.len);
    return dump;
}

static struct buf exported(const char *format, const char *flag, const char *value) {
    SCOPED(rig_stop) struct rig rig = {0};
    rig_start(&rig);
    sample_load(&rig);
    struct heard heard =
        rig_ask(&rig, request_query("export", (struct param[]){{"format", format}, {flag, value}, {0}}));
    assert_string_equal(heard.err.msg, "");
    buf_deinit(&heard.json);
    return heard.file;
}

static struct buf text(const char *content) {
    struct buf out = {0};
    buf_append(&out, content, strlen(content));
    return out;
}

static struct buf make(enum sample sample) {
    switch (sample) {
    case SAMPLE_RAW:
        return raw_dump();
    case SAMPLE_JEMALLOC:
        return text(
            "heap_v2/1000\n  t*: 9: 9 [0: 0]\n@ 0x6001 0x7001\n  t*: 1: 1000 [4: 8000]\n  t0: 1: 1000 [4: 8000]\n"
            "@ 0x6002\n  t*: 2: 64 [2: 64]\n" MAP);
    case SAMPLE_GPERFTOOLS:
        return text(
            "heap profile: 3: 27 [6: 57] @ heapprofile\n2: 20 [5: 50] @ 0x6001 0x7001\n1: 7 [1: 7] @ 0x6002\n" MAP);
    case SAMPLE_GO:
        return text(
            "heap profile: 1: 2 [3: 4] @ heap/2\n1: 8 [2: 16] @ 0x11 0x21\n#\t0x10\tmain.pack+0x10\t/src/main.go:7\n"
            "#\t0x20\tmain.main+0x20\t/src/main.go:12\n\n# runtime.MemStats\n# Alloc = 5\n");
    case SAMPLE_INDEXED:
        return exported("memprof", NULL, NULL);
    case SAMPLE_INDEXED_4:
        return exported("memprof", "memprof-version", "4");
    case SAMPLE_YAML:
        return exported("yaml", NULL, NULL);
    case SAMPLE_COMPACT:
        return exported("compact", NULL, NULL);
    default:
        return exported("pprof", NULL, NULL);
    }
}

struct bytes sample_dump(enum sample sample) {
    static struct buf made[SAMPLE_COUNT];
    if (!made[sample].len)
        made[sample] = make(sample);
    return buf_bytes(&made[sample]);
}

void sample_load(struct rig *rig) {
    SCOPED(heard_deinit) struct heard symbols = rig_ask(rig, request_symbols(sample_program()));
    SCOPED(heard_deinit) struct heard dump = rig_ask(rig, request_upload("shop", sample_dump(SAMPLE_RAW)));
    assert_string_equal(symbols.err.msg, "");
    assert_string_equal(dump.err.msg, "");
}
