// Every page on the demo's live traffic, in both languages and themes, and on a phone.

import assert from "node:assert/strict";
import { test } from "node:test";
import { eventually, follow, open, run, search, sees } from "./support.js";

test("the demo's console is live, and each page fits a phone and speaks Chinese", async (t) => {
  const url = await run(t, ["demo", "--console"]);
  const page = await open(t, url, { locale: "zh-CN", viewport: { width: 390, height: 800 } });
  await eventually(async () => parseFloat(await page.locator(".legend strong").first().innerText()) > 0);
  const sections = await page.locator("aside nav a").evaluateAll((links) => links.map((link) => link.getAttribute("href") ?? ""));
  assert.ok(sections.length >= 9);
  const settings = ["keys", "history", "destinations", "data-sources", "document", "edit?path=apps.shop.streams&new=1"];
  const others = [...settings.map((tab) => `/settings/${tab}`), "/transaction?app=shop&stream=orders&id=order-paid-8812"];
  for (const path of [...sections, ...others]) {
    assert.equal((await page.goto(path))?.status(), 200, path);
    assert.match(await page.locator(".heading").innerText(), /\p{Script=Han}/u, path);
    assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth), `${path} is too wide`);
  }

  const background = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor);
  const light = await background();
  await follow(page, "[name=language]");
  await follow(page, "[name=theme][value=dark]");
  await search(page, "8812");
  await sees(page, ".diagnosis", "Never arrived on order-paid/warehouse");
  const dark = await background();
  assert.notEqual(dark, light);
  await follow(page, "[name=theme][value=system]");
  await page.emulateMedia({ colorScheme: "dark" });
  assert.equal(await background(), dark);
});

test("the pages work with no script", async (t) => {
  const page = await open(t, await run(t, ["demo", "--console"]), { javaScriptEnabled: false });
  await page.goto("/transactions?q=7101&jump=1");
  await follow(page, ".diagnosis a:text-is('Roll back')");
  await page.getByLabel("Reason").fill("never paid");
  await follow(page, "button.primary");
  await sees(page, ".diagnosis", /Rolled back.*never paid/);
});
