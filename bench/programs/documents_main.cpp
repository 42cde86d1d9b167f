// documents REQUESTS SEED: nine tenths of the requests are the same in every run, and the seed picks the rest.
// SERVERS lists the copies of serve() that are linked in.
#include <cstdlib>
#include <iterator>

using server = size_t(unsigned seed, unsigned requests);
extern "C" server SERVERS;

int main(int argc, char **argv) {
    if (argc != 3)
        return 2;
    server *const servers[] = {SERVERS};
    auto requests = static_cast<unsigned>(std::strtoul(argv[1], nullptr, 10) / std::size(servers));
    auto seed = static_cast<unsigned>(std::strtoul(argv[2], nullptr, 10));
    size_t served = 0;
    for (server *serve_some : servers)
        for (unsigned tenth = 0; tenth < 10; tenth++)
            served += serve_some(tenth < 9 ? tenth : 10 + seed, requests / 10);
    return served > 0 ? 0 : 1;
}
