// The page's pure functions.
import assert from "node:assert/strict";
import { test } from "node:test";
import { timeTicks, valueTicks } from "../../daemon/web/scale.js";
import { fitName, formatAge, formatBytes, formatGrowth, shortName } from "../../lib/viewer/format.js";

test("a short name drops arguments, and keeps operators and other languages' names", () => {
  for (const [name, short] of [
    ["std::vector<int, std::allocator<int> >::reserve(unsigned long)", "std::vector<…>::reserve"],
    ["(anonymous namespace)::Pool::get(int) const", "(anonymous namespace)::Pool::get"],
    ["operator<<(std::ostream&, Row<int> const&)", "operator<<"],
    ["Less<int>::operator()(int, int) const", "Less<…>::operator()"],
    ["Handle::operator->() const", "Handle::operator->"],
    ["net/http.(*conn).serve", "net/http.(*conn).serve"],
    ["(anonymous)", "(anonymous)"],
    ["a > b", "a > b"],
    ["[no stack]", "[no stack]"],
    ["std::vector<char>& std::deque<int>::emplace_back<int>(int&&) &", "std::deque<…>::emplace_back<…>"],
    ["Pool::operator new(unsigned long)", "Pool::operator new"],
  ])
    assert.equal(shortName(name), short);
});

test("a name that is too long loses its outer parts, and never its end", () => {
  const go = "k8s.io/client-go/tools/cache.(*Reflector).ListAndWatch";
  for (const [name, length, fitted] of /** @type {[string, number, string][]} */ ([
    ["shop::Server::browse", 20, "shop::Server::browse"],
    ["shop::Server::browse", 19, "Server::browse"],
    ["shop::Row::operator/", 0, "operator/"],
    ["shop::Row::operator std::string", 0, "operator std::string"],
    ["shop::Table<std::pair<int, shop::Order", 0, "Table<std::pair<int, shop::Order"],
    [go, 34, "cache.(*Reflector).ListAndWatch"],
    [go, 0, "ListAndWatch"],
    [`${go}.func1.2`, 0, "ListAndWatch.func1.2"],
    ["slices/sort.Func[go.shape.int]", 0, "Func[go.shape.int]"],
    ["libc.so.6+0x1f", 0, "libc.so.6+0x1f"],
  ]))
    assert.equal(fitName(name, length), fitted);
});

test("ages", () => {
  const ages = [400, 119_000, 2200 * 86_400_000, -7_200_000].map(formatAge);
  assert.deepEqual(ages, ["now", "1 min ago", "6 y ago", "in 2 h"]);
});

test("sizes and growth", () => {
  assert.deepEqual([0, 1023, 1536, 10 << 20, 3 * 2 ** 40].map(formatBytes), [
    "0 B",
    "1023 B",
    "1.50 KiB",
    "10.0 MiB",
    "3.00 TiB",
  ]);
  const growths = [formatGrowth(3, 2), formatGrowth(1, 2), formatGrowth(1, 0), formatGrowth(0, 1)];
  assert.deepEqual(growths, ["+50.0%", "−50.0%", "new", "gone"]);
});

test("axes get round marks that cover the data", () => {
  assert.deepEqual(valueTicks(0, "bytes"), [0, 1]);
  assert.deepEqual(
    valueTicks(7 << 20, "bytes"),
    [0, 2, 4, 6, 8].map((mib) => mib << 20),
  );
  const marks = timeTicks(Date.parse("2026-01-01T22:30Z"), Date.parse("2026-01-02T01:10Z"), 3);
  assert.deepEqual(
    marks.map(([, text]) => text),
    ["23:00", "2026-01-02", "01:00"],
  );
  const withinADay = timeTicks(Date.parse("2026-01-01T09:30Z"), Date.parse("2026-01-01T11:10Z"), 2);
  assert.deepEqual(
    withinADay.map(([, text]) => text),
    ["2026-01-01 10:00", "11:00"],
  );
});
