/* The instructions are those of classic BPF that the kernel's seccomp_check_filter() accepts. */
#include "lib/runtime/sampler/bpf.h"

#include <linux/audit.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <stdint.h>

enum { WORD_BITS = 32 };

struct bpf_machine {
    uint32_t a, x, memory[BPF_MEMWORDS];
};

static bool load_from_call(const struct system_call *call, uint32_t offset, uint32_t *out) {
    if (offset < offsetof(struct seccomp_data, instruction_pointer)) {
        *out = offset == offsetof(struct seccomp_data, nr) ? (uint32_t)call->number : AUDIT_ARCH_X86_64;
        return true;
    }
    if (offset < offsetof(struct seccomp_data, args) || offset >= sizeof(struct seccomp_data))
        return false;
    long argument = call->args[(offset - offsetof(struct seccomp_data, args)) / sizeof argument];
    *out = (uint32_t)((uint64_t)argument >> (offset % sizeof argument ? WORD_BITS : 0));
    return argument != ANY;
}

static bool load(const struct bpf_machine *machine, const struct system_call *call, struct sock_filter step,
                 uint32_t *out) {
    if (BPF_MODE(step.code) == BPF_ABS)
        return load_from_call(call, step.k, out);
    if (BPF_MODE(step.code) == BPF_MEM)
        *out = machine->memory[step.k % BPF_MEMWORDS];
    else
        *out = BPF_MODE(step.code) == BPF_LEN ? sizeof(struct seccomp_data) : step.k;
    return true;
}

static uint32_t calculate(unsigned operation, uint32_t a, uint32_t operand) {
    switch (operation) {
    case BPF_ADD:
        return a + operand;
    case BPF_SUB:
        return a - operand;
    case BPF_MUL:
        return a * operand;
    case BPF_DIV:
        return a / operand;
    case BPF_AND:
        return a & operand;
    case BPF_OR:
        return a | operand;
    case BPF_XOR:
        return a ^ operand;
    case BPF_LSH:
        return a << operand % WORD_BITS;
    case BPF_RSH:
        return a >> operand % WORD_BITS;
    default:
        return -a;
    }
}

static uint32_t distance_of_jump(struct sock_filter step, uint32_t a, uint32_t operand) {
    switch (BPF_OP(step.code)) {
    case BPF_JEQ:
        return a == operand ? step.jt : step.jf;
    case BPF_JGT:
        return a > operand ? step.jt : step.jf;
    case BPF_JGE:
        return a >= operand ? step.jt : step.jf;
    case BPF_JSET:
        return a & operand ? step.jt : step.jf;
    default:
        return step.k;
    }
}

static bool lets_pass(uint32_t verdict) {
    uint32_t action = verdict & SECCOMP_RET_ACTION_FULL;
    return action == SECCOMP_RET_ALLOW || action == SECCOMP_RET_LOG;
}

bool bpf_allows(const struct sock_fprog *filter, const struct system_call *call) {
    struct bpf_machine machine = {0};
    for (size_t at = 0; at < filter->len; at++) {
        struct sock_filter step = filter->filter[at];
        uint32_t operand = BPF_SRC(step.code) == BPF_X ? machine.x : step.k;
        switch (BPF_CLASS(step.code)) {
        case BPF_LD:
        case BPF_LDX:
            if (!load(&machine, call, step, BPF_CLASS(step.code) == BPF_LD ? &machine.a : &machine.x))
                return false;
            break;
        case BPF_ST:
        case BPF_STX:
            machine.memory[step.k % BPF_MEMWORDS] = BPF_CLASS(step.code) == BPF_ST ? machine.a : machine.x;
            break;
        case BPF_ALU:
            if (BPF_OP(step.code) == BPF_DIV && !operand)
                return false;
            machine.a = calculate(BPF_OP(step.code), machine.a, operand);
            break;
        case BPF_JMP:
            at += distance_of_jump(step, machine.a, operand);
            break;
        case BPF_MISC:
            machine.a = machine.x = BPF_MISCOP(step.code) == BPF_TAX ? machine.a : machine.x;
            break;
        default:
            return lets_pass(BPF_RVAL(step.code) == BPF_A ? machine.a : step.k);
        }
    }
    return false;
}
