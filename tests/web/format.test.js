// The page's pure functions.
import assert from "node:assert/strict";
import { test } from "node:test";
import { timeTicks, valueTicks } from "../../daemon/web/scale.js";
import { formatBytes, formatGrowth, shortName } from "../../lib/viewer/format.js";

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
});
