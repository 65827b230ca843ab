// Changing the configuration and the keys.

import assert from "node:assert/strict";
import { test } from "node:test";
import { endpoint, eventually, follow, open, order, search, sees, serve, shop, signIn } from "./support.js";

/**
 * Gives the open dialog its reason, and waits for the one that reports the change.
 * @type {(page: import("./support.js").Page, reason: string) => Promise<void>}
 */
async function apply(page, reason) {
  await page.locator("dialog [name=reason]").fill(reason);
  await page.keyboard.press("Enter");
  await page.locator("dialog [data-after]").waitFor();
}

test("a route is added to a new destination, carries messages, and is rolled back", async (t) => {
  const [warehouse, audit] = [await endpoint(t), await endpoint(t)];
  const tmc = await serve(t, shop(warehouse));
  const page = await open(t, `${tmc.url}/settings/destinations`);
  const press = (/** @type {string} */ name) => page.getByRole("button", { name }).click();
  const close = () => page.locator("dialog [data-close]").click();

  await follow(page, "a:text('Add Webhook')");
  await page.getByLabel("Name").fill("audit");
  await page.getByLabel("URL").fill("not a URL");
  await press("Preview the change");
  await sees(page, "dialog [role=alert]", "destinations.audit");
  await close();
  await page.getByLabel("URL").fill(`${audit.url}?token=hunter2`);
  await press("Test connection");
  await sees(page, "dialog", "Healthydestinations.audit");
  await close();
  await press("Preview the change");
  await sees(page, "dialog .difference", "Addeddestinations.audit");
  assert.doesNotMatch(await page.content(), /hunter2/);
  await apply(page, "for the auditors");
  await follow(page, "dialog [data-after]");

  // A form that is sent back with its secret hidden leaves the secret alone.
  await follow(page, "a.lead:text('audit')");
  assert.doesNotMatch(await page.content(), /hunter2/);
  await press("Preview the change");
  await sees(page, "dialog", "Nothing would change");

  await page.goto("/settings");
  await follow(page, "a:text('Add route')");
  await page.locator("[name='set.topic']").fill("paid");
  await page.locator("[name='set.destination']").selectOption("audit");
  await page.getByLabel("Further settings").fill("concurrency = 4\n");
  await press("Preview the change");
  await sees(page, "dialog .difference", /Added.*"paid\/audit".*concurrency = 4/);
  await apply(page, "copy orders to the auditors");
  await follow(page, "dialog [data-after]");
  audit.accepted.length = 0;
  await tmc.prepare(order("a"));
  await eventually(async () => (await tmc.get("a")).state === "delivered");
  assert.deepEqual([warehouse.accepted, audit.accepted], [["a"], ["a"]]);

  await follow(page, "a.lead:text('paid/audit')");
  await page.locator("[name='set.tags']").fill("large");
  await tmc.call("/config", { edits: [{ path: "apps.blog", value: "" }] });
  await press("Preview the change");
  await sees(page, "dialog [role=alert]", "the version is 3, and no longer 2");

  await page.goto("/settings/history");
  await page.locator(".card", { hasText: "copy orders to the auditors" }).getByText("Roll back").click();
  await sees(page, "dialog .difference", /Removed.*"paid\/audit"/);
  await apply(page, "the audit is over");
  await tmc.prepare(order("b"));
  assert.equal((await tmc.get("b")).messages[0].routes.length, 1);
});

test("the first key signs its maker in, a viewer changes nothing, and a revoked key loses its session", async (t) => {
  const tmc = await serve(t, shop(await endpoint(t)));
  await tmc.prepare(order("a", { commit: false }));
  const admin = await open(t, `${tmc.url}/settings/keys`);
  const makeKey = async (/** @type {string} */ holder, /** @type {string} */ role) => {
    await admin.getByText("New key").click();
    await admin.getByLabel("Holder").fill(holder);
    await admin.getByLabel("Role").selectOption(role);
    await apply(admin, `for ${holder}`);
    const key = await admin.locator("dialog pre").innerText();
    await follow(admin, "dialog [data-after]");
    return key;
  };
  await makeKey("root", "admin");
  const key = await makeKey("support", "viewer");
  await sees(admin, ".account", "rootAdmin");
  assert.ok(!(await admin.content()).includes(key));

  const viewer = await open(t, tmc.url);
  await signIn(viewer, key);
  await search(viewer, "a");
  await sees(viewer, ".diagnosis", "Waiting for a decision");
  assert.equal(await viewer.locator("[data-dialog]").count(), 0);
  const form = { token: await viewer.locator("[name=token]").first().inputValue() };
  for (const path of ["/act?do=commit&stream=orders&id=a", "/settings/change?step=apply&remove=apps.shop"]) {
    assert.match(await (await viewer.request.post(path, { form })).text(), /a viewer's key can only read/);
  }

  await admin.locator("tr", { hasText: "support" }).getByText("Revoke").click();
  await apply(admin, "has left");
  await sees(viewer, "h1", "Sign in");
  await admin.goto("/settings/history");
  await sees(admin, "h2", /Revoked key.*by root has left/);
});
