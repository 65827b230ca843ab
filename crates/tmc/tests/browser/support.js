// A real server and a real browser. TMC names the binary, and CHROMIUM the browser if it is not on the PATH.

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { text } from "node:stream/consumers";
import { after } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { chromium } from "playwright-core";

/** @typedef {import("node:test").TestContext} Test */
/** @typedef {import("playwright-core").Page} Page */

const PATIENCE = 1000 * Number(process.env.PATIENCE ?? 60);
const binary = process.env.TMC ?? fileURLToPath(new URL("../../../../target/debug/tmc", import.meta.url));
const browser = await chromium.launch({
  executablePath: process.env.CHROMIUM ?? execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim(),
  chromiumSandbox: process.getuid?.() !== 0,
  args: ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking", "--disable-component-update", "--disable-sync"],
});
after(() => browser.close());

/**
 * Runs `tmc` in a folder of its own until the test ends, and returns the address that it prints.
 * @param {Test} test
 * @param {string[]} args
 */
export async function run(test, args, config = "") {
  const folder = mkdtempSync(join(tmpdir(), "tmc-console-"));
  writeFileSync(join(folder, "tmc.toml"), config);
  const env = { ...process.env, TMC_LOG: "error" };
  const child = spawn(binary, args, { cwd: folder, env, stdio: ["ignore", "pipe", "ignore"] });
  const ended = once(child, "close");
  test.after(async () => {
    child.kill();
    await ended;
    rmSync(folder, { recursive: true });
  });
  for await (const line of createInterface(child.stdout)) {
    const address = /(?:listening on: |console: http:\/\/)([\d.:]+)/.exec(line)?.[1];
    if (address) return `http://${address}`;
  }
  throw new Error(`tmc ${args.join(" ")} did not start with:\n${config}`);
}

/** @param {Test} test */
export async function serve(test, config = "", key = "") {
  const url = await run(test, ["serve", "--listen", "127.0.0.1:0", "--config", "tmc.toml"], config);
  /** @type {(path: string, body?: object) => Promise<any>} */
  const call = async (path, body) => {
    const headers = { authorization: `Bearer ${key}` };
    return (await fetch(`${url}/v1${path}`, { method: body ? "POST" : "GET", body: JSON.stringify(body), headers })).json();
  };
  return {
    url,
    call,
    /** @param {object[]} transactions */
    async prepare(...transactions) {
      const { results } = await call("/streams/orders/batch", { calls: transactions.map((prepare) => ({ prepare })) });
      assert.deepEqual(results.filter((/** @type {any} */ result) => result.error), []);
      return results.map((/** @type {any} */ result) => result.transaction);
    },
    /** @param {string} id */
    get: (id) => call(`/streams/orders/transactions/${encodeURIComponent(id)}`),
    counts: async () => (await call("/status")).streams[0].counts,
  };
}

/**
 * A webhook. `status` says how it answers a body, and `accepted` has those that it took.
 * @param {Test} test
 */
export async function endpoint(test) {
  /** @type {{url: string, accepted: string[], status: (body: string) => number}} */
  const hook = { url: "", accepted: [], status: () => 200 };
  const server = createServer(async (request, response) => {
    const body = await text(request).catch(() => "");
    response.statusCode = hook.status(body);
    if (response.statusCode === 200) hook.accepted.push(body);
    response.end();
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  test.after(() => server.close().closeAllConnections());
  hook.url = `http://127.0.0.1:${/** @type {import("node:net").AddressInfo} */ (server.address()).port}/`;
  return hook;
}

/**
 * The stream `orders`, whose topic `paid` goes to a webhook.
 * @param {{url: string}} hook
 */
export function shop(hook, settings = "") {
  return `[destinations.warehouse]\nkind = "webhook"\nurl = "${hook.url}"\n[apps.shop.streams.orders]
    retry = { attempts = 1 }\nroutes = [{ topic = "paid", destination = "warehouse" }]\n${settings}\n`;
}

/** @param {string} id */
export function order(id, more = {}) {
  return { id, commit: true, messages: [{ topic: "paid", body: id }], ...more };
}

/**
 * The test fails if a page throws, breaks its content security policy, or asks another host for anything.
 * @param {Test} test
 * @param {string} url
 * @param {import("playwright-core").BrowserContextOptions} [options]
 */
export async function open(test, url, options) {
  const context = await browser.newContext({ locale: "en", reducedMotion: "reduce", baseURL: url, ...options });
  const page = await context.newPage();
  /** @type {string[]} */
  const faults = [];
  page.setDefaultTimeout(PATIENCE);
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("request", (request) => void (new URL(request.url()).hostname === "127.0.0.1" || faults.push(request.url())));
  page.on("console", (line) => void (/Content Security Policy|Trusted/i.test(line.text()) && faults.push(line.text())));
  test.after(() => context.close());
  test.after(() => assert.deepEqual(faults, []));
  await page.goto(url);
  return page;
}

/** @param {() => Promise<boolean> | boolean} holds */
export async function eventually(holds) {
  for (const deadline = Date.now() + PATIENCE; !(await holds()); await sleep(50)) {
    assert.ok(Date.now() < deadline, `waited in vain for ${holds}`);
  }
}

/** @type {(page: Page, selector: string, hasText: string | RegExp) => Promise<void>} */
export const sees = (page, selector, hasText) => page.locator(selector, { hasText }).first().waitFor();

/**
 * Does something that loads another page, and waits until that page's script has run.
 * @param {Page} page
 * @param {() => Promise<unknown>} act
 */
export async function leave(page, act) {
  await Promise.all([page.waitForEvent("load"), act()]);
}

/** @type {(page: Page, selector: string) => Promise<void>} */
export const follow = (page, selector) => leave(page, () => page.locator(selector).first().click());

/** @type {(page: Page, reason: string) => Promise<void>} */
export async function confirm(page, reason) {
  await page.locator("dialog [name=reason]").fill(reason);
  await follow(page, "dialog button.primary");
}

/** @type {(page: Page, term: string) => Promise<void>} */
export async function search(page, term) {
  await page.keyboard.press("/");
  await page.keyboard.insertText(term);
  await leave(page, () => page.keyboard.press("Enter"));
}

/** @type {(page: Page, key: string) => Promise<void>} */
export async function signIn(page, key) {
  await page.getByLabel("Key").fill(key);
  await follow(page, "button.primary");
}
