// A document service on nlohmann-json and libstdc++. Its call stacks follow the shapes of its documents, so their
// number grows with the number of requests.
#include <nlohmann/json.hpp>

#include <map>
#include <random>
#include <string>
#include <vector>

namespace {

using nlohmann::json;

json invent(std::mt19937 &random, int depth) {
    switch (depth <= 0 ? random() % 2 : 1 + (random() % 5)) {
    case 0:
        return random() % 1000;
    case 1:
        return std::string(1 + (random() % 60), 'x');
    case 2:
        return json::array({invent(random, depth - 1)});
    case 3: {
        json list = json::array();
        for (unsigned left = 1 + (random() % 2); left > 0; left--)
            list.push_back(invent(random, depth - 1));
        return list;
    }
    default: {
        json record = json::object();
        for (unsigned left = 1 + (random() % 2); left > 0; left--)
            record["field-" + std::to_string(random() % 100)] = invent(random, depth - 1);
        return record;
    }
    }
}

size_t answer(std::mt19937 &random, std::map<unsigned, json> &cache) {
    json document = invent(random, 4 + static_cast<int>(random() % 8));
    switch (random() % 5) {
    case 0:
        return json::parse(document.dump()).size();
    case 1:
        return json::from_cbor(json::to_cbor(document)).size();
    case 2:
        return json::from_msgpack(json::to_msgpack(document)).size();
    case 3:
        return document.flatten().size();
    default:
        return (cache[random() % 256] = document).size();
    }
}

} // namespace

// The cache is never freed, so that a sampling allocator has live memory to report at exit.
extern "C" size_t serve(unsigned seed, unsigned requests) {
    static auto *cache = new std::map<unsigned, json>;
    std::mt19937 random(seed);
    size_t served = 0;
    while (requests-- > 0)
        served += answer(random, *cache);
    return served;
}
