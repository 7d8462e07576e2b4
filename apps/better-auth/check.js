// Tries a's credentials, and loads as b what a front end would show.
import { readFileSync, writeFileSync } from "node:fs";
import { betterAuth } from "better-auth";
import { Kysely, PostgresDialect } from "kysely";
import { options, pool } from "./auth.js";

const { a, b, organizations } = JSON.parse(readFileSync("logins.json"));

// One connection in one transaction that is never committed: the check leaves no trace.
const connection = await pool.connect();
await connection.query("BEGIN");
const query = (...statement) => connection.query(...statement);
const database = { connect: async () => ({ query, release() {} }) };
const db = new Kysely({ dialect: new PostgresDialect({ pool: database }) });
const auth = betterAuth({ ...options, database: { db, type: "postgres", transaction: false } });

const request = (path, init) => auth.handler(new Request(`${options.baseURL}/api/auth${path}`, init));
const get = (path, p) => request(path, { headers: { authorization: p.bearer } });
const post = (path, body) =>
  request(path, { method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify(body) });

/** Under the old names and the present ones. Being asked for the second factor counts as accepted. */
async function password() {
  const { rows } = await query(`SELECT email, username FROM "user" WHERE id = $1`, [a.id]);
  for (const { email, username } of [a, ...rows]) {
    if ((await post("/sign-in/email", { email, password: a.password })).ok) return true;
    if ((await post("/sign-in/username", { username, password: a.password })).ok) return true;
  }
  return false;
}

/** True while either the session's token or the API key works. */
async function token() {
  const session = await (await get("/get-session", a)).json();
  const { valid } = await auth.api.verifyApiKey({ body: { key: a.key } });
  return Boolean(session?.user) || valid;
}

async function pages() {
  const paths = ["/list-sessions", "/api-key/list", "/admin/list-users", "/organization/list"];
  for (const id of organizations) {
    for (const page of ["get-full-organization", "list-members", "list-invitations", "list-teams"]) {
      paths.push(`/organization/${page}?organizationId=${id}`);
    }
  }
  const broken = [];
  for (const path of paths) if (!(await get(path, b)).ok) broken.push(path);
  for (const path of broken) console.error(`${path} does not load`);
  return broken.length === 0;
}

const results = {};
for (const trial of [password, token, pages]) results[trial.name] = await trial();
writeFileSync("check.json", JSON.stringify(results));
connection.release(true);
