// Who gets in, what they see, and what another site can do.

import assert from "node:assert/strict";
import { get } from "node:http";
import { test } from "node:test";
import { follow, open, order, search, sees, serve, signIn } from "./support.js";

const STREAM = `[apps.shop.streams.orders]\nroutes = [{ topic = "paid", destination = "queue" }]\n`;
const KEYS = `[apps.shop]\nkeys = ["shop-key"]\n[apps.blog]\nkeys = ["blog-key"]\n${STREAM}`;
const ONCALL = `[operators.oncall]\nkeys = ["oncall-key"]\n`;

test("a key signs in at every node that knows it, and reaches only what is its own", async (t) => {
  const [tmc, peer, without] = await Promise.all([KEYS + ONCALL, KEYS + ONCALL, KEYS].map((it) => serve(t, it, "shop-key")));
  await tmc.prepare(order("a"));
  const page = await open(t, `${tmc.url}/transactions?state=committed`);
  await signIn(page, "a guess");
  await sees(page, "[role=alert]", "not known");
  await signIn(page, " oncall-key ");
  assert.equal(page.url(), `${tmc.url}/transactions?state=committed`);
  await sees(page, "tbody", "shop / orders");
  const cookies = await page.context().cookies();
  assert.ok(cookies.every(({ httpOnly, value }) => httpOnly && !Buffer.from(value, "base64url").includes("oncall-key")));

  // Cookies ignore the port, as they would the node behind a load balancer.
  await page.goto(peer.url);
  await sees(page, ".account", "oncall");
  await page.goto(without.url);
  await sees(page, "h1", "Sign in");
  await page.goto(tmc.url);
  await follow(page, ".account button");
  await page.goto(`/sign-in?back=${peer.url.replace("http:", "")}`);
  await signIn(page, "blog-key");
  assert.equal(page.url(), `${tmc.url}/`);
  await search(page, "a");
  await sees(page, ".empty", "Nothing matches");
  for (const path of ["/transaction?app=shop&stream=orders&id=a", "/cluster"]) {
    assert.equal((await page.goto(path))?.status(), 403);
  }
});

test("a form counts only from the console's own page, and a page only under a local name", async (t) => {
  for (const config of [STREAM, KEYS + ONCALL]) {
    const tmc = await serve(t, config, "shop-key");
    await tmc.prepare(order("a", { commit: false }));
    const page = await open(t, tmc.url);
    if (config !== STREAM) await signIn(page, "oncall-key");
    const token = await page.locator("[name=token]").first().inputValue();
    const commit = "/act?do=commit&app=shop&stream=orders&id=a";
    /** @type {[Record<string, string>, Record<string, string>][]} */
    const forgeries = [
      [{}, {}],
      [{ token: "another" }, {}],
      [{ token }, { origin: tmc.url.replace("127.0.0.1", "localhost") }],
      [{ token }, { "sec-fetch-site": "same-site", "sec-fetch-mode": "navigate" }],
    ];
    for (const [form, headers] of forgeries) {
      assert.equal((await page.request.post(commit, { form, headers })).status(), 403);
    }
    assert.equal((await page.request.get(commit)).status(), 405);
    assert.equal((await tmc.get("a")).state, "prepared");
    const reply = await page.request.post(commit, { form: { token }, headers: { origin: tmc.url } });
    assert.match(reply.headers()["content-security-policy"], /^default-src 'none'; script-src 'self';.*frame-ancestors 'none'/);
    assert.equal((await tmc.get("a")).state, "committed");

    const renamed = await new Promise((done) => get(tmc.url, { headers: { host: "tmc.example" } }, (it) => done(it.resume().statusCode)));
    assert.equal(renamed, config === STREAM ? 403 : 303);
  }
});
