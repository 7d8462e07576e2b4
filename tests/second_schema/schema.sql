DROP TABLE leads, users, import_jobs, dispatch_errors, events, outbox_emails;
CREATE SCHEMA "Sales";
SET search_path = "Sales";

CREATE TYPE "LeadStatus" AS ENUM ('OPEN', 'WON', 'EXPIRED');
CREATE TYPE "ImportState" AS ENUM ('busy', 'done', 'broken');

CREATE TABLE "Staff" ("Login" text PRIMARY KEY, "Mail" text, "GivenName" text);

CREATE TABLE "Leads" (
    "LeadId" uuid PRIMARY KEY DEFAULT gen_random_uuid(),
    "CompanyName" text NOT NULL,
    "City" text,
    "Owner" text REFERENCES "Staff",
    "Status" "LeadStatus" NOT NULL DEFAULT 'OPEN',
    "Email" varchar(255),
    "EmailNormalised" varchar(255) UNIQUE,
    "Phone" text,
    "ContactPerson" text,
    "RegisteredAt" timestamp NOT NULL,
    "ProtectionMonths" integer NOT NULL DEFAULT 6,
    "LastActivityAt" timestamp,
    "ProgressDeadline" timestamp,
    "WarnedAt" timestamp,
    "PseudonymizedAt" timestamp,
    "Version" integer NOT NULL DEFAULT 0
);

CREATE FUNCTION guard_lead() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF TG_OP = 'UPDATE' AND NEW."Version" <> OLD."Version" + 1 THEN
        RAISE 'stale version';
    END IF;
    NEW."EmailNormalised" := lower(NEW."Email");
    RETURN NEW;
END
$$;
CREATE TRIGGER guard BEFORE INSERT OR UPDATE ON "Leads" FOR EACH ROW EXECUTE FUNCTION guard_lead();

CREATE TABLE "Contacts" (
    "ContactId" serial PRIMARY KEY,
    "LeadId" uuid NOT NULL REFERENCES "Leads",
    "Name" text NOT NULL CHECK (btrim("Name") <> ''),
    "Email" text,
    "Phone" text
);
CREATE INDEX ON "Contacts" ("LeadId");

CREATE FUNCTION copy_to_lead() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    UPDATE "Sales"."Leads"
    SET "ContactPerson" = NEW."Name", "Email" = NEW."Email", "Phone" = NEW."Phone",
        "Version" = "Version" + 1
    WHERE "LeadId" = NEW."LeadId";
    RETURN NULL;
END
$$;
CREATE TRIGGER copy AFTER INSERT OR UPDATE ON "Contacts" FOR EACH ROW EXECUTE FUNCTION copy_to_lead();

CREATE TABLE "Activities" (
    id serial PRIMARY KEY, "LeadId" uuid NOT NULL REFERENCES "Leads", "Kind" text, "Text" text
);
CREATE INDEX ON "Activities" ("LeadId");

CREATE TABLE "Imports" (
    "Code" text PRIMARY KEY,
    "State" "ImportState" NOT NULL,
    "CreatedAt" timestamp DEFAULT now(),
    "ExpiresAt" timestamp,
    "ArchivedAt" timestamp
);

CREATE TABLE "Events" ("Id" bigint PRIMARY KEY, "Body" json, "At" timestamp);

CREATE TABLE "Deliveries" (
    "Id" bigint PRIMARY KEY, "EventId" bigint, "Topic" text, "Url" text, "Error" text,
    "Tries" smallint, "NextTry" timestamp, "DoneAt" timestamp, "CreatedAt" timestamp
);
CREATE INDEX ON "Deliveries" ("NextTry") WHERE "DoneAt" IS NULL;
CREATE INDEX ON "Deliveries" ("CreatedAt");

ALTER TABLE "Leads" ENABLE ROW LEVEL SECURITY;
CREATE POLICY own_or_all ON "Leads"
    USING ("Owner" = current_setting('app.login', true) OR current_setting('app.scope', true) = 'all');

GRANT USAGE ON SCHEMA "Sales" TO crm_maintenance;
GRANT SELECT ON "Staff" TO crm_maintenance;
GRANT SELECT, UPDATE ON "Leads", "Contacts", "Deliveries" TO crm_maintenance;
GRANT SELECT, DELETE ON "Activities" TO crm_maintenance;
GRANT SELECT, UPDATE, DELETE ON "Imports", "Events" TO crm_maintenance;
