import { apiKey } from "@better-auth/api-key";
import { admin, bearer, organization, twoFactor, username } from "better-auth/plugins";
import pg from "pg";

export const pool = new pg.Pool({ connectionString: process.env.DATABASE_URL, allowExitOnIdle: true });

/** The token of the last link that was mailed to each address. */
export const inbox = new Map();
const mail = async ({ user, token }) => void inbox.set(user.email, token);

export const options = {
  database: pool,
  baseURL: "http://localhost",
  secret: "only-for-this-fixture-9fK2xQ7vLm4Zr8Tb1Wc6",
  logger: { level: "error" },
  telemetry: { enabled: false },
  rateLimit: { enabled: false },
  emailAndPassword: { enabled: true, sendResetPassword: mail },
  emailVerification: { sendOnSignUp: true, sendVerificationEmail: mail },
  user: { deleteUser: { enabled: true, sendDeleteAccountVerification: mail } },
  plugins: [
    admin(),
    apiKey({ enableMetadata: true, rateLimit: { enabled: false } }),
    bearer(),
    organization({ teams: { enabled: true } }),
    twoFactor(),
    username(),
  ],
};
