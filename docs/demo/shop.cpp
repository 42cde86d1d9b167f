// A small service with one allocation that deserves the cold hint: it is large, lives long and is never read.
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <memory>
#include <string>
#include <thread>

[[gnu::noinline]] char *reserve_audit_log() {
    return new char[4 << 20];
}

[[gnu::noinline]] long *make_price_table(int products) {
    return new long[products]();
}

[[gnu::noinline]] long take_order(long *prices, int products, int order) {
    std::map<std::string, long> basket;
    for (int item = 0; item < 8; item++) {
        int product = ((order * 7) + item) % products;
        basket["a product with the number " + std::to_string(product)] += ++prices[product];
    }
    return basket.begin()->second;
}

int main(int argc, char **argv) {
    const int products = 64;
    long orders = argc > 1 ? std::strtol(argv[1], nullptr, 10) : 1000;
    std::unique_ptr<char[]> audit_log(reserve_audit_log());
    std::unique_ptr<long[]> prices(make_price_table(products));
    long revenue = 0;
    for (int order = 0; order < orders; order++)
        revenue += take_order(prices.get(), products, order);
    std::this_thread::sleep_for(std::chrono::milliseconds(1200));
    std::printf("%ld orders brought %ld; the audit log is at %p\n", orders, revenue,
                static_cast<void *>(audit_log.get()));
}
