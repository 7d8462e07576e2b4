// Four people use the API. `a` founds the organisation; `a` and `b` are administrators.
import { createHash } from "node:crypto";
import { writeFileSync } from "node:fs";
import { betterAuth } from "better-auth";
import { symmetricDecrypt } from "better-auth/crypto";
import { getMigrations } from "better-auth/db/migration";
import { inbox, options, pool } from "./auth.js";

await (await getMigrations(options)).runMigrations();
const { api, $context } = betterAuth(options);
const { internalAdapter } = await $context;

function word(seed) {
  const bytes = [...createHash("sha256").update(seed).digest().subarray(0, 8)];
  return "qz" + bytes.map((byte, i) => (i % 2 ? "dklmnrstv"[byte % 9] : "aeiou"[byte % 5])).join("");
}
const title = (text) => text[0].toUpperCase() + text.slice(1);
const address = (text) => `${text}@example.org`;

const common = {};
function ours(what, shape = title) {
  common[shape(word(what))] = what;
  return shape(word(what));
}

let host = 100;

class Person {
  values = {};
  secrets = {};
  knows = [];

  constructor(key) {
    this.key = key;
    this.email = this.value("email address", address);
    this.username = this.value("username");
    this.surname = this.value("surname", title);
    this.password = `${word(`${key} password`)}-7!`;
    this.headers = this.device("laptop");
  }

  value(what, shape = String) {
    const marker = shape(word(this.key + what));
    this.values[marker] = what;
    return marker;
  }

  mention(marker) {
    this.knows.push(marker);
    return marker;
  }

  device(name) {
    return new Headers({
      "x-forwarded-for": this.value(`IP address of the ${name}`, () => `198.51.100.${++host}`),
      "user-agent": `Mozilla/5.0 (Linux) ${this.value(`user agent of the ${name}`)}/4.1`,
    });
  }

  /** Calls an endpoint from the laptop, and keeps the session if it hands out a new one. */
  async call(endpoint, body) {
    const { headers, response } = await api[endpoint]({ body, headers: this.headers, returnHeaders: true });
    const token = headers.get("set-auth-token");
    if (token) this.headers.set("authorization", `Bearer ${token}`);
    return response;
  }
}

const rows = async (query, p) => (await pool.query(query, [p.id])).rows;

async function join(p) {
  const { email, username, password } = p;
  const { user } = await p.call("signUpEmail", {
    email,
    username,
    password,
    name: `${p.value("given name", title)} ${p.surname}`,
    displayUsername: p.value("display name", title),
    image: `https://example.org/avatars/${p.value("file name of the picture")}.png`,
  });
  p.id = user.id;
  await api.verifyEmail({ query: { token: inbox.get(email) } });
  await api.signInEmail({ body: { email, password }, headers: p.device("phone") });
  await api.signInUsername({ body: { username, password }, headers: p.device("tablet") });

  p.apiKey = await p.call("createApiKey", {
    name: `Script on ${p.value("name of an API key")}`,
    metadata: { contact: p.value("second address, noted on an API key", address) },
  });
  await internalAdapter.linkAccount({
    userId: p.id,
    providerId: "github",
    accountId: p.value("id at GitHub", () => `73920${p.key.charCodeAt(0)}46`),
    accessToken: `gho_${word(`${p.key} access`)}`,
    refreshToken: `ghr_${word(`${p.key} refresh`)}`,
    idToken: `eyJ${word(`${p.key} identity`)}`,
  });
}

/** Turns on a second factor, and leaves a reset link, a deletion link and a login unfinished. */
async function secure(p) {
  const { email, password } = p;
  await p.call("enableTwoFactor", { password });
  const [{ secret: data }] = await rows(`SELECT secret FROM "twoFactor" WHERE "userId" = $1`, p);
  const secret = await symmetricDecrypt({ key: options.secret, data });
  await p.call("verifyTOTP", await api.generateTOTP({ body: { secret } }));
  await api.signInEmail({ body: { email, password }, headers: new Headers() });
  await p.call("requestPasswordReset", { email });
  await p.call("deleteUser", {});
}

async function noteSecrets(p) {
  const found = await rows(
    `SELECT token AS secret, 'session token' AS what FROM session WHERE "userId" = $1
     UNION SELECT password, 'password hash' FROM account WHERE "userId" = $1
     UNION SELECT unnest(ARRAY["accessToken", "refreshToken", "idToken"]), 'OAuth token'
       FROM account WHERE "userId" = $1
     UNION SELECT unnest(ARRAY[secret, "backupCodes"]), 'second factor, encrypted'
       FROM "twoFactor" WHERE "userId" = $1
     UNION SELECT key, 'hash of an API key' FROM apikey WHERE "referenceId" = $1
     UNION SELECT regexp_replace(identifier, '^(reset-password:|delete-account-|2fa-)', ''),
       'token of a link or of a login' FROM verification WHERE value = $1`,
    p,
  );
  for (const { secret, what } of found) if (secret) p.secrets[secret] = what;
}

async function found(p) {
  const { id } = await p.call("createOrganization", {
    name: `${ours(`name of the organisation that ${p.key} founded`)} Ltd`,
    slug: ours(`slug of the organisation that ${p.key} founded`, String),
    metadata: { plan: ours(`plan of the organisation that ${p.key} founded`) },
  });
  const name = ours(`name of the team that ${p.key} founded`);
  const team = await p.call("createTeam", { organizationId: id, name });
  return { organizationId: id, teamId: team.id };
}

async function invite(p, guest, place, answer, role = "member") {
  const { id } = await p.call("createInvitation", { ...place, role, email: p.mention(guest.email) });
  if (answer) await guest.call(answer, { invitationId: id });
}

const people = [..."abcd"].map((key) => new Person(key));
const [a, b, c, d] = people;
for (const p of people) await join(p);
await internalAdapter.updateUser(a.id, { role: "admin" });
await a.call("setRole", { userId: b.id, role: "admin" });

const firm = await found(a);
await invite(a, b, firm, "acceptInvitation", "admin");
await invite(a, c, firm, "acceptInvitation");
await invite(b, d, firm, "acceptInvitation");
const club = await found(c);
await invite(c, b, club, "acceptInvitation", "admin");
await invite(c, d, club, "rejectInvitation");
await invite(c, a, club);

await b.call("createApiKey", {
  name: `Reports on ${b.value("name of a second API key")}`,
  metadata: { note: `Asked for by Ms ${b.mention(a.surname)}` },
});
for (const p of people) await secure(p);

for (const [admin, p] of [[b, a], [a, c]]) {
  const { name } = await internalAdapter.findUserById(p.id);
  const data = { name: name.replace(" ", ` ${p.value("middle name, added by an administrator", title)} `) };
  await admin.call("adminUpdateUser", { userId: p.id, data });
}

// The session is in c's name, but the device that it records is a's.
const desk = a.device("desktop, from which they impersonated c");
desk.set("authorization", a.headers.get("authorization"));
await api.impersonateUser({ body: { userId: c.id }, headers: desk });

// A ban ends all sessions, so what they recorded is gone.
await a.call("banUser", { userId: d.id, banReason: `Sent spam about ${d.value("reason for a ban")}` });
for (const [marker, what] of Object.entries(d.values)) {
  if (/^(IP address|user agent)/.test(what)) delete d.values[marker];
}

for (const p of people) await noteSecrets(p);
const save = (file, content) => writeFileSync(file, JSON.stringify(content, null, 2));
const each = (describe) => Object.fromEntries(people.map((p) => [p.key, describe(p)]));
save("labels.json", {
  people: each(({ email, values, secrets, knows }) => ({ email, values, secrets, knows })),
  common,
});
save("logins.json", {
  ...each(({ id, email, username, password, apiKey, headers }) => {
    return { id, email, username, password, key: apiKey.key, bearer: headers.get("authorization") };
  }),
  organizations: [firm.organizationId, club.organizationId],
});
