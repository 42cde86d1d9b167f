// Why a profile would match nothing.
import assert from "node:assert/strict";
import { answerOf, pageTest, panel, visit } from "./support.js";

pageTest("missing symbols and the doctor's findings are shown", async (page) => {
  await visit(page, { view: "doctor", service: "stripped" });
  const { findings } = answerOf("doctor", "--service", "stripped");
  assert.ok(findings.length > 0);
  for (const { fix } of findings) {
    await panel(page, "Findings").getByText(fix.replaceAll("`", "")).first().waitFor();
  }
  await panel(page, "Missing symbols")
    .locator("code", { hasText: "0102030405060708090a0b0c0d0e0f1011121314" })
    .waitFor();
});
