// The jobs of an engineer on call.

import assert from "node:assert/strict";
import { test } from "node:test";
import { confirm, endpoint, eventually, follow, leave, open, order, search, sees, serve, shop } from "./support.js";

test("an order is traced by its business key, and shipped in two clicks", async (t) => {
  const hook = await endpoint(t);
  const tmc = await serve(t, shop(hook));
  hook.status = () => 422;
  const of = (/** @type {string} */ key) => order(`order/${key}`, { business_key: key, order_key: "customer" });
  const [first] = await tmc.prepare(of("8812"), of("8813"));
  await eventually(async () => (await tmc.counts()).dead === 1);

  const page = await open(t, tmc.url);
  await search(page, " 8813 ");
  await sees(page, ".diagnosis", /Held back by an earlier transaction on paid\/warehouse.*It waits for order\/8812/);
  await search(page, first.message_ids[0]);
  await sees(page, "h1", "order/8812");
  await search(page, "nobody's");
  await sees(page, ".empty", "Nothing matches");
  await search(page, "8812");
  await sees(page, ".diagnosis", /Never arrived on paid\/warehouse.*the endpoint answered 422/);
  assert.deepEqual(await page.locator(".timeline strong").allTextContents(), ["Prepared", "Committed", "Attempt failed", "Dead"]);

  hook.status = () => 200;
  await page.locator(".diagnosis").getByText("Resend").click();
  await confirm(page, "the warehouse is mended");
  await sees(page, ".diagnosis", "Delivered on every route");
  await sees(page, ".timeline", "by anonymous the warehouse is mended");
  await eventually(() => hook.accepted.length === 2);
  assert.deepEqual(hook.accepted, ["order/8812", "order/8813"]);
});

test("one in doubt is resolved by keyboard alone, and the conflict that follows another is released", async (t) => {
  const [hook, checker] = [await endpoint(t), await endpoint(t)];
  checker.status = () => 500;
  const tmc = await serve(t, shop(hook, `in_doubt_after = "200ms"\ncheck = { url = "${checker.url}", after = "50ms" }`));
  await tmc.prepare(...["a", "b", "c"].map((id) => order(id, { commit: false })));
  await eventually(async () => (await tmc.counts()).in_doubt === 3);

  const page = await open(t, tmc.url);
  await sees(page, ".finding", /Check-backs began to fail.*500/);
  await follow(page, ".tile:has-text('In doubt3')");
  await follow(page, "tbody a:text-is('a')");
  await sees(page, ".diagnosis", /Nobody knows whether it committed.*No verdict.*500/);
  await eventually(async () => {
    await page.keyboard.press("Tab");
    return (await page.evaluate(() => document.activeElement?.textContent)) === "Commit";
  });
  await page.keyboard.press("Enter");
  await page.locator("dialog [name=reason]:focus").waitFor();
  await page.keyboard.type("the bank confirms it");
  await leave(page, () => page.keyboard.press("Enter"));
  await sees(page, ".diagnosis", "Delivered on every route");
  const { decider, reason } = (await tmc.get("a")).decision;
  assert.deepEqual([decider, reason], ["operator", "the bank confirms it"]);

  await page.goto("/transactions?state=in_doubt");
  await page.getByLabel("Select all").check();
  await sees(page, ".selection", "2 selected");
  await tmc.call("/streams/orders/transactions/c/commit", {});
  await page.locator(".selection").getByText("Roll back").click();
  await confirm(page, "never paid");
  await sees(page, "main", /Done for 1 of 2.*already committed by its producer/);

  await tmc.call("/streams/orders/transactions/b/commit", {});
  await page.goto("/");
  await follow(page, ".tile:has-text('Conflicts1')");
  await page.locator(".heading").getByText("Release").click();
  await confirm(page, "it was paid after all");
  await eventually(() => hook.accepted.length === 3);
  assert.deepEqual(hook.accepted.sort(), ["a", "b", "c"]);
});

test("1,000 dead of one cause are resent with progress, and the other cause stays", async (t) => {
  const hook = await endpoint(t);
  const tmc = await serve(t, shop(hook));
  hook.status = (body) => (body.startsWith("big") ? 413 : 422);
  const ids = Array.from({ length: 1000 }, (_, number) => `order-${number}`);
  await tmc.prepare(...[...ids, "big-1", "big-2"].map((id) => order(id)));
  await eventually(async () => (await tmc.counts()).dead === 1002);
  hook.status = () => 200;

  const page = await open(t, tmc.url);
  await follow(page, ".tile:has-text('Dead1,002')");
  await sees(page, "tr", /answered 413[^\d]*2/);
  await page.locator("tr", { hasText: "answered 422" }).getByText("Resend").click();
  await confirm(page, "the warehouse is mended");
  await page.locator(".job progress").waitFor();
  await sees(page, ".job", /Done.*1,000 done/);
  await eventually(async () => (await tmc.counts()).committed === 0);
  assert.deepEqual(hook.accepted.sort(), ids.sort());

  await follow(page, "aside a:text('Dead messages')");
  await page.locator("tr", { hasText: "answered 413" }).getByText("Discard").click();
  await confirm(page, "too large for good");
  await eventually(async () => (await tmc.get("big-2")).state === "discarded");

  await page.goto("/transactions?state=delivered&topic=paid&within=1h");
  const newest = await page.locator("tbody a").allTextContents();
  await follow(page, "[rel=next]");
  const older = await page.locator("tbody a").allTextContents();
  assert.deepEqual([newest[0], older[0]], ["order-999", `order-${999 - newest.length}`]);
});

test("a stale list resends nothing twice, and a filtered one offers nothing that reaches past its filter", async (t) => {
  const hook = await endpoint(t);
  const tmc = await serve(t, shop(hook));
  hook.status = () => 422;
  await tmc.prepare(order("a"), order("b", { messages: ["b1", "b2"].map((body) => ({ topic: "paid", body })) }));
  await eventually(async () => (await tmc.counts()).dead === 2);
  hook.status = () => 200;

  const page = await open(t, tmc.url);
  await page.goto("/transactions?state=dead&topic=paid");
  assert.equal(await page.locator(".selection button").count(), 0);
  await page.goto("/transactions?state=dead");
  await page.getByLabel("a", { exact: true }).check();
  await tmc.call("/streams/orders/transactions/a/resend", {});
  await eventually(async () => (await tmc.get("a")).state === "delivered");
  const { timeline } = await tmc.get("a");
  await page.locator(".selection").getByText("Resend").click();
  await confirm(page, "a colleague was quicker");
  assert.deepEqual((await tmc.get("a")).timeline, timeline);
});

test("a paused route is named by what it holds back, and a group shows its lag", async (t) => {
  const stream = `[apps.shop.streams.orders]\nroutes = [{ topic = "paid", destination = "queue" }]
    groups = [{ topic = "paid", name = "billing" }]`;
  const tmc = await serve(t, stream);
  const page = await open(t, tmc.url);
  await sees(page, ".empty", /Send your first message.*streams\/orders\/transactions.*"topic":"paid"/s);
  await page.goto("/groups");
  await page.locator("tbody").getByText("Pause").click();
  await confirm(page, "maintenance");
  await tmc.prepare(order("a"), order("b"));
  await sees(page, "tbody tr", /billing.*Paused.*orders2/);
  await page.goto("/flow");
  await sees(page, ".flow .node", /billingPaused · 2/);
  await search(page, "a");
  await sees(page, ".diagnosis", "Held back by the pause of paid/queue/billing");
  await page.locator(".diagnosis .button").getByText("Resume").click();
  await confirm(page, "done");
  assert.equal((await tmc.call("/topics/paid/groups/billing/receive", { wait: "60s", max: 1 })).messages.length, 1);
});

test("a message full of markup is only ever text", async (t) => {
  const markup = `"'></pre></textarea><img src=x onerror=alert(1)><script>alert(2)</script><h6>&amp;`;
  const tmc = await serve(t, `[apps.shop.streams.orders]\nretry = { attempts = 1 }
    routes = [{ topic = ${JSON.stringify(markup)}, destination = "queue", target = "q" }]`);
  const message = { topic: markup, key: markup, tag: markup, content_type: "text/html", headers: { note: markup } };
  const messages = [{ ...message, body: markup }, { ...message, body: { [markup]: markup } }, { ...message, body_base64: "/zxoNj4=" }];
  await tmc.prepare({ id: markup, business_key: markup, origin: markup, commit: true, messages });
  const received = await tmc.call("/topics/q/groups/g/receive", { wait: "60s", max: 1 });
  await tmc.call("/topics/q/groups/g/nack", { receipts: [received.messages[0].receipt], reason: markup });

  const page = await open(t, tmc.url);
  const staysText = async () => {
    assert.equal(await page.locator("h6, body script, img[src=x]").count(), 0);
    assert.ok((await page.locator("body").textContent())?.includes(markup), page.url());
  };
  await search(page, markup);
  const quoted = JSON.stringify(markup);
  const [plain, json, bytes] = await page.locator(".viewer pre").allTextContents();
  assert.deepEqual([plain, json], [markup, `{\n  ${quoted}: ${quoted}\n}`]);
  assert.match(bytes, /^000000 {2}ff 3c 68 36 3e +\.<h6>/);
  await page.getByText("Hex").first().click();
  await sees(page, ".viewer pre", "22 27 3e 3c");
  await staysText();
  const download = await page.request.get(String(await page.getByText("Download").first().getAttribute("href")));
  assert.deepEqual([await download.text(), download.headers()["content-type"]], [markup, "application/octet-stream"]);

  for (const path of ["/", "/dead", "/flow", "/routes", "/transactions", `/transactions?cause=${encodeURIComponent(markup)}`]) {
    await page.goto(path);
    await staysText();
  }
  await search(page, markup);
  await page.locator(".diagnosis").getByText("Discard").click();
  await sees(page, "dialog", markup);
  await staysText();
  await confirm(page, markup);
  await sees(page, ".timeline q", markup);
  await staysText();
});
