CREATE TABLE anschriften (
    nr serial PRIMARY KEY,
    "Straße" text NOT NULL,
    hausnummer varchar(5),
    plz char(5) NOT NULL CHECK (plz ~ '^[0-9]+ *$'),
    ort text,
    land text
);
CREATE TABLE patienten (
    nr serial PRIMARY KEY,
    anrede text,
    vorname text NOT NULL,
    nachname text NOT NULL,
    suchname text GENERATED ALWAYS AS (lower(nachname)) STORED,
    geburtsdatum date NOT NULL,
    geschlecht text,
    "E_Mail" text,
    erreichbar_unter text,
    versichertennummer text UNIQUE NOT NULL,
    krankenkasse text,
    anschrift_nr int REFERENCES anschriften,
    angelegt_am timestamp
);
CREATE TABLE termine (
    nr serial PRIMARY KEY,
    patient_nr int REFERENCES patienten,
    beginn timestamp,
    raum text,
    diagnose text,
    befund text,
    bemerkung text
);
CREATE TABLE lastschriften (
    nr serial PRIMARY KEY,
    patient_nr int REFERENCES patienten,
    kontoinhaber text,
    iban text NOT NULL,
    zahlungsmittel text,
    rechnungsnummer text,
    betrag numeric
);
CREATE TABLE leistungen (
    ziffer text PRIMARY KEY,
    name text,
    bemerkung text,
    preis numeric
);
CREATE TABLE labore (
    nr serial PRIMARY KEY,
    name text,
    telefon text,
    ansprechpartner text,
    ort text
);
INSERT INTO anschriften SELECT n, 'Musterweg', n, '10115', 'Berlin', 'DE' FROM generate_series(1, 20) n;
INSERT INTO patienten (anrede, vorname, nachname, geburtsdatum, "E_Mail", erreichbar_unter, versichertennummer, krankenkasse, anschrift_nr)
SELECT 'Frau', 'Vorname', 'Nachname ' || n, '1980-01-01', 'patient' || n || '@example.org', '030 23125 0' || 10 + n, 'A12345678' || n, 'Kasse', n FROM generate_series(1, 20) n;
INSERT INTO termine SELECT n, n, now(), 'Raum 1', 'J06.9', 'ohne Befund' FROM generate_series(1, 20) n;
INSERT INTO lastschriften SELECT n, n, 'Inhaber', 'DE89 3704 0044 0532 0130 00', 'Visa 4111 1111 1111 1111', '2026-000' || n, 10 FROM generate_series(1, 20) n;
INSERT INTO leistungen VALUES ('01100', 'Beratung', 'je Sitzung', 10);
INSERT INTO labore VALUES (1, 'Labor', '030 23125 999', 'Kontakt', 'Berlin');
