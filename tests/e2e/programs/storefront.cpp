// storefront VERSION ROUNDS: a small shop with memory of every kind: kept and idle, kept and busy, short-lived, and
// leaked. Version 2 renders with a larger buffer and indexes less. Under jemalloc's profiler it dumps after each round.
#include <dlfcn.h>
#include <unistd.h>

#include <cstdlib>
#include <deque>
#include <map>
#include <memory>
#include <string>
#include <vector>

#define NOINLINE __attribute__((noinline))

namespace shop {

using Bytes = std::vector<char>;
int version;

NOINLINE void touch(Bytes &bytes, int times) {
    for (int pass = 0; pass < times; pass++)
        for (size_t i = 0; i < bytes.size(); i += 16)
            *static_cast<volatile char *>(&bytes[i]) = 1;
}

// Untouched room, which vector's own zeroing would count as accesses.
NOINLINE std::unique_ptr<char[]> reserve_arena(size_t size) {
    std::unique_ptr<char[]> arena(new char[size]);
    asm volatile("" : : "r"(arena.get()) : "memory");
    return arena;
}

template <typename Key, typename Value> struct LruCache {
    std::deque<std::pair<Key, Value>> entries;

    NOINLINE void insert(Key key, size_t size, size_t capacity) {
        while (entries.size() >= capacity)
            entries.pop_front();
        entries.emplace_back(key, Value(size));
        touch(entries.back().second, 2);
    }
};

struct Catalog {
    std::vector<std::unique_ptr<char[]>> thumbnails, translations;
    std::map<std::string, std::vector<int>> words;

    NOINLINE void load_thumbnails() {
        for (int i = 0; i < 60; i++)
            thumbnails.push_back(reserve_arena(48 << 10));
    }
    NOINLINE void load_translations() {
        for (int i = 0; i < 12; i++)
            translations.push_back(reserve_arena(96 << 10));
    }
    NOINLINE void build_index() {
        for (int i = 0; i < (version == 1 ? 3000 : 1200); i++)
            words["a word that is too long to be inline " + std::to_string(i)].assign(120, i);
    }
    NOINLINE void load() {
        load_thumbnails();
        load_translations();
        build_index();
    }
};

struct Cart {
    std::vector<std::string> lines;

    NOINLINE void add(int item) {
        lines.push_back(std::string(200 + item % 300, 'x'));
    }
};

struct Server {
    Catalog catalog;
    LruCache<int, Bytes> pages, prices;
    std::deque<Cart> carts;
    std::vector<Bytes> audit_log;

    NOINLINE void parse_request(int id) {
        Bytes headers(900 + id % 200);
        touch(headers, 8);
    }
    NOINLINE void render_page(int id, size_t load) {
        pages.insert(id, version == 1 ? 12 << 10 : 24 << 10, load);
    }
    NOINLINE void quote_price(int id, size_t load) {
        prices.insert(id, 6 << 10, load);
    }
    NOINLINE void record_order() {
        audit_log.emplace_back(version == 1 ? 1 << 10 : 8 << 10);
    }
    NOINLINE void browse(int id, size_t load) {
        render_page(id, load);
        quote_price(id, load);
    }
    NOINLINE void checkout(int id, size_t load) {
        while (carts.size() >= load)
            carts.pop_front();
        carts.emplace_back();
        for (int item = 0; item < 16; item++)
            carts.back().add(id + item);
        quote_price(id, load);
        record_order();
    }
    NOINLINE void handle(int id, size_t load) {
        parse_request(id);
        if (id % 4 == 0)
            checkout(id, load);
        else
            browse(id, load);
    }
    NOINLINE void serve(int round) {
        static const size_t loads[] = {120, 150, 170, 140, 100, 90, 110, 160};
        for (int id = 0; id < 240; id++)
            handle(id, loads[round % 8]);
    }
};

} // namespace shop

int main(int, char **argv) {
    using Mallctl = int(const char *, void *, size_t *, void *, size_t);
    auto *mallctl = reinterpret_cast<Mallctl *>(dlsym(RTLD_DEFAULT, "mallctl"));
    shop::version = atoi(argv[1]);
    shop::Server server;
    server.catalog.load();
    int rounds = atoi(argv[2]);
    for (int round = 0; round < rounds; round++) {
        server.serve(round);
        if (mallctl)
            mallctl("prof.dump", nullptr, nullptr, nullptr, 0);
        else if (rounds > 1)
            usleep(100000); // so that lifetimes differ
    }
}
