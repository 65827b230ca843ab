// Records a payment and announces it: node pay.js NAME
import pg from "pg";
import { fenced } from "./tmc.js";

const name = process.argv[2];
if (process.argv.length !== 3 || !process.env.DATABASE_URL) {
  console.error("usage: DATABASE_URL=postgres://... node pay.js NAME");
  process.exit(1);
}

const database = new pg.Client(process.env.DATABASE_URL);
await database.connect();
try {
  await fenced(database, [{ topic: "paid", body: { name } }], () =>
    database.query("INSERT INTO payments (name) VALUES ($1)", [name]),
  );
} finally {
  await database.end();
}
