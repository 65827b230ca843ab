// Sends messages with a PostgreSQL transaction, through TMC's HTTP interface and the fence.
import { randomUUID } from "node:crypto";

const tmcUrl = process.env.TMC_URL ?? "http://127.0.0.1:7400";
// It must be the application of TMC_KEY, since a check-back looks for the fence row under that name.
const app = process.env.TMC_APP ?? "default";
const [stream, fence] = ["orders", "shop"];

/**
 * Runs the work as one transaction, and sends the messages if, and only if, that commits.
 * @template T
 * @param {import("pg").ClientBase} database one connection that is in no transaction, and not a pool
 * @param {{ topic: string, body: string | object }[]} messages
 * @param {() => Promise<T>} work
 * @returns {Promise<T>}
 */
export async function fenced(database, messages, work) {
  const id = randomUUID();
  await post("", { id, fence, messages });
  let result;
  try {
    await database.query("BEGIN");
    result = await work();
    // Last, so that it also fails if an error that was caught has aborted the transaction.
    const insert = "INSERT INTO tmc_fence (app, stream, id, outcome) VALUES ($1, $2, $3, 'commit')";
    await database.query(insert, [app, stream, id]);
  } catch (error) {
    await Promise.allSettled([database.query("ROLLBACK"), decide(id, "rollback")]);
    throw error;
  }
  // A COMMIT that fails may have worked, so that is left to TMC's check-back.
  await database.query("COMMIT");
  await decide(id, "commit");
  return result;
}

/**
 * @param {string} id
 * @param {"commit" | "rollback"} decision
 */
async function decide(id, decision) {
  await post(`/${id}/${decision}`, {}).catch((error) => console.warn(`a check-back will settle ${id}: ${error}`));
}

/**
 * @param {string} path
 * @param {object} body
 */
async function post(path, body) {
  const response = await fetch(`${tmcUrl}/v1/streams/${stream}/transactions${path}`, {
    method: "POST",
    headers: process.env.TMC_KEY ? { authorization: `Bearer ${process.env.TMC_KEY}` } : {},
    body: JSON.stringify(body),
    signal: AbortSignal.timeout(10_000),
  });
  const reply = await response.text();
  if (!response.ok) {
    throw new Error(`TMC answered ${response.status}: ${reply}`);
  }
}
