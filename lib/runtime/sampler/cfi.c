/* The formats are those of DWARF 5, section 6.4, and of the Linux Standard Base's "Exception Frames". The loader has
 * mapped these bytes as part of the program, so they are trusted as its code is. */
#include "lib/runtime/sampler/cfi.h"

#include <dwarf.h>
#include <stddef.h>
#include <string.h>

enum { DWARF_RBP = 6, DWARF_RSP = 7, DWARF_RETURN_ADDRESS = 16 };
enum { OPERAND_MASK = 0x3f, FORMAT_MASK = 0x0f, REMEMBERED_MAX = 4 };

static uint64_t take_leb(const uint8_t **at, bool is_signed) {
    uint64_t value = 0;
    unsigned shift = 0;
    uint8_t byte;
    do {
        byte = *(*at)++;
        value |= (uint64_t)(byte & 0x7f) << shift;
        shift += 7;
    } while (byte & 0x80 && shift < 64);
    return is_signed && byte & 0x40 && shift < 64 ? value | UINT64_MAX << shift : value;
}

static uint64_t take_unsigned(const uint8_t **at) {
    return take_leb(at, false);
}

static int64_t take_signed(const uint8_t **at) {
    return (int64_t)take_leb(at, true);
}

static uint64_t take_fixed(const uint8_t **at, size_t bytes) {
    uint64_t value = 0;
    memcpy(&value, *at, bytes);
    *at += bytes;
    return value;
}

/* The number in a pointer, without the base that its encoding adds. */
static uint64_t take_encoded(const uint8_t **at, uint8_t encoding) {
    switch (encoding & FORMAT_MASK) {
    case DW_EH_PE_uleb128:
    case DW_EH_PE_sleb128:
        return take_unsigned(at);
    case DW_EH_PE_udata2:
    case DW_EH_PE_sdata2:
        return take_fixed(at, sizeof(uint16_t));
    case DW_EH_PE_udata4:
    case DW_EH_PE_sdata4:
        return take_fixed(at, sizeof(uint32_t));
    default:
        return take_fixed(at, sizeof(uint64_t));
    }
}

/* The description (FDE) of the last function that starts at or before the address, or NULL. */
static const uint8_t *find_description(const uint8_t *header, uintptr_t address, uintptr_t *function) {
    enum { VERSION, POINTER_ENCODING, COUNT_ENCODING, TABLE_ENCODING, FIXED_BYTES };
    if (header[VERSION] != 1 || header[TABLE_ENCODING] != (DW_EH_PE_datarel | DW_EH_PE_sdata4))
        return NULL;
    const uint8_t *at = header + FIXED_BYTES;
    take_encoded(&at, header[POINTER_ENCODING]);
    size_t low = 0, high = take_encoded(&at, header[COUNT_ENCODING]);
    const struct {
        int32_t function, description;
    } *entries = (const void *)at;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if ((uintptr_t)(header + entries[middle].function) <= address)
            low = middle + 1;
        else
            high = middle;
    }
    if (!low)
        return NULL;
    *function = (uintptr_t)(header + entries[low - 1].function);
    return header + entries[low - 1].description;
}

/* The state of a function's unwinding program, with what its common entry (CIE) says. */
struct machine {
    uint64_t code_factor;
    int64_t data_factor;
    uint8_t pointer_encoding;
    bool has_augmentation;
    uintptr_t location;
    struct cfi_rule rule, initial, remembered[REMEMBERED_MAX];
    size_t remembered_count;
    struct cfi_value ignored;
};

static struct cfi_value *value_of(struct machine *machine, struct cfi_rule *rule, uint64_t dwarf_register) {
    if (dwarf_register == DWARF_RBP)
        return &rule->rbp;
    return dwarf_register == DWARF_RETURN_ADDRESS ? &rule->return_address : &machine->ignored;
}

static enum cfi_base base_of(uint64_t dwarf_register) {
    if (dwarf_register == DWARF_RSP)
        return CFI_RSP;
    return dwarf_register == DWARF_RBP ? CFI_RBP : CFI_UNKNOWN;
}

/* Understands a register plus an offset, perhaps loaded: what realigned stacks and signal frames use. */
static struct cfi_value take_expression(const uint8_t **at) {
    uint64_t bytes = take_unsigned(at);
    const uint8_t *next = *at, *end = *at += bytes;
    if (!bytes || *next < DW_OP_breg0 || *next > DW_OP_breg31)
        return (struct cfi_value){0};
    struct cfi_value value = {.base = base_of(*next++ - DW_OP_breg0)};
    value.offset = (int32_t)take_signed(&next);
    value.loads = next < end && *next == DW_OP_deref;
    return next + value.loads == end ? value : (struct cfi_value){0};
}

static struct cfi_value saved_at(const struct machine *machine, int64_t factored_offset) {
    return (struct cfi_value){(int32_t)(factored_offset * machine->data_factor), CFI_CFA, true};
}

/* Runs an instruction whose first operand is a register. False if it is none of those. */
static bool set_register(struct machine *machine, uint8_t opcode, uint64_t dwarf_register, const uint8_t **at) {
    struct cfi_value *value = value_of(machine, &machine->rule, dwarf_register);
    switch (opcode) {
    case DW_CFA_offset:
    case DW_CFA_offset_extended:
        *value = saved_at(machine, (int64_t)take_unsigned(at));
        return true;
    case DW_CFA_offset_extended_sf:
        *value = saved_at(machine, take_signed(at));
        return true;
    case DW_CFA_restore:
    case DW_CFA_restore_extended:
        *value = *value_of(machine, &machine->initial, dwarf_register);
        return true;
    case DW_CFA_same_value:
        *value = (struct cfi_value){.base = CFI_UNCHANGED};
        return true;
    case DW_CFA_register:
    case DW_CFA_val_offset:
    case DW_CFA_val_offset_sf:
        take_unsigned(at);
        __attribute__((fallthrough));
    case DW_CFA_undefined:
        *value = (struct cfi_value){0};
        return true;
    case DW_CFA_val_expression:
        *value = take_expression(at);
        return true;
    case DW_CFA_expression:
        *value = take_expression(at);
        *value = value->loads ? (struct cfi_value){0} : (struct cfi_value){value->offset, value->base, true};
        return true;
    case DW_CFA_def_cfa:
        machine->rule.cfa = (struct cfi_value){(int32_t)take_unsigned(at), base_of(dwarf_register), false};
        return true;
    case DW_CFA_def_cfa_sf:
        machine->rule.cfa =
            (struct cfi_value){(int32_t)(take_signed(at) * machine->data_factor), base_of(dwarf_register), false};
        return true;
    case DW_CFA_def_cfa_register:
        machine->rule.cfa = (struct cfi_value){machine->rule.cfa.offset, base_of(dwarf_register), false};
        return true;
    default:
        return false;
    }
}

static bool step(struct machine *machine, const uint8_t **at) {
    uint8_t opcode = *(*at)++, high = opcode & ~OPERAND_MASK;
    if (high == DW_CFA_offset || high == DW_CFA_restore)
        return set_register(machine, high, opcode & OPERAND_MASK, at);
    switch (high ? high : opcode) {
    case DW_CFA_nop:
        return true;
    case DW_CFA_advance_loc:
        machine->location += (opcode & OPERAND_MASK) * machine->code_factor;
        return true;
    case DW_CFA_advance_loc1:
    case DW_CFA_advance_loc2:
    case DW_CFA_advance_loc4:
        machine->location += take_fixed(at, 1U << (opcode - DW_CFA_advance_loc1)) * machine->code_factor;
        return true;
    case DW_CFA_def_cfa_offset:
        machine->rule.cfa.offset = (int32_t)take_unsigned(at);
        return true;
    case DW_CFA_def_cfa_offset_sf:
        machine->rule.cfa.offset = (int32_t)(take_signed(at) * machine->data_factor);
        return true;
    case DW_CFA_def_cfa_expression:
        machine->rule.cfa = take_expression(at);
        return true;
    case DW_CFA_remember_state:
        if (machine->remembered_count == REMEMBERED_MAX)
            return false;
        machine->remembered[machine->remembered_count++] = machine->rule;
        return true;
    case DW_CFA_restore_state:
        if (!machine->remembered_count)
            return false;
        machine->rule = machine->remembered[--machine->remembered_count];
        return true;
    case DW_CFA_GNU_args_size:
        take_unsigned(at);
        return true;
    default:
        return set_register(machine, opcode, take_unsigned(at), at);
    }
}

static bool run(struct machine *machine, const uint8_t *at, const uint8_t *end, uintptr_t address) {
    while (at < end && machine->location <= address)
        if (!step(machine, &at))
            return false;
    return true;
}

static bool run_common_entry(struct machine *machine, const uint8_t *at) {
    uint64_t bytes = take_fixed(&at, sizeof(uint32_t));
    const uint8_t *end = at + bytes;
    at += sizeof(uint32_t) + 1; /* its id and version */
    const char *augmentation = (const char *)at;
    at += strlen(augmentation) + 1;
    machine->code_factor = take_unsigned(&at);
    machine->data_factor = take_signed(&at);
    if (take_unsigned(&at) != DWARF_RETURN_ADDRESS || (augmentation[0] && augmentation[0] != 'z'))
        return false;
    machine->has_augmentation = augmentation[0];
    uint64_t data_bytes = machine->has_augmentation ? take_unsigned(&at) : 0;
    for (const uint8_t *data = at; *augmentation; augmentation++) {
        uint8_t encoding = strchr("RPL", *augmentation) ? *data++ : 0;
        if (*augmentation == 'R')
            machine->pointer_encoding = encoding;
        else if (*augmentation == 'P')
            take_encoded(&data, encoding);
        machine->rule.is_signal |= *augmentation == 'S';
    }
    return run(machine, at + data_bytes, end, UINTPTR_MAX);
}

void cfi_find(const uint8_t *header, uintptr_t address, struct cfi_rule *out) {
    struct machine machine = {.rule.rbp.base = CFI_UNCHANGED};
    uintptr_t function;
    const uint8_t *at = find_description(header, address, &function);
    *out = (struct cfi_rule){0};
    if (!at)
        return;
    uint64_t bytes = take_fixed(&at, sizeof(uint32_t));
    const uint8_t *end = at + bytes, *common = at;
    common -= take_fixed(&at, sizeof(uint32_t));
    if (bytes == UINT32_MAX || !run_common_entry(&machine, common))
        return;
    take_encoded(&at, machine.pointer_encoding); /* the function's start, which the header has given */
    if (address - function >= take_encoded(&at, machine.pointer_encoding))
        return;
    uint64_t data_bytes = machine.has_augmentation ? take_unsigned(&at) : 0;
    machine.initial = machine.rule;
    machine.location = function;
    if (run(&machine, at + data_bytes, end, address))
        *out = machine.rule;
}
