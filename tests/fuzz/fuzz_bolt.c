/* BOLT's YAML and its compact form, each converted both ways. */
#include "lib/text/bolt.h"
#include "tests/fuzz/fuzz.h"

#define HEADER "header:\n  profile-version: 1\n  binary-name: 'shop'\n  profile-flags: [ lbr ]\n"
#define FUNCTION "functions:\n  - name: main\n    blocks:\n      - bid: 0\n        succ: [ { bid: 4, cnt: 0 } ]\n"

void fuzz_make_seeds(void) {
    fuzz_seed(bytes_of("---\n" HEADER FUNCTION "        probes: [ { blk: [ 1, 2, 3 ], ids: [ 18 ] }, {  } ]\n"
                       "    inline_tree: [ { g: 36 }, { p: 1, cs: 2 } ]\n"
                       "pseudo_probe_desc:\n  gs: [ 0xA ]\n  gh: [ 0, 1 ]\n  hs: [  ]\n...\n"));
    fuzz_seed(bytes_of("---\nbolt-compact: 1\n" HEADER FUNCTION "        probes: 1^3_i _14^4 6 _\n"
                       "    inline_tree: 10 0__h _1_2 _\n"
                       "pseudo_probe_desc:\n  gs: 3w5e11264sgsf,a\n  gh: 0^2\n  hs: /\nend: complete\n"));
}

void fuzz_one(struct bytes input) {
    struct bolt_summary summary;
    struct err err = {0};
    for (int compact = 0; compact < 2; compact++)
        fuzz_outcome(bolt_convert((struct text_input){.head = input}, compact, fuzz_sink(), &summary, &err), &err);
}
