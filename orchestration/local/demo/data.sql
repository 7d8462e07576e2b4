-- name: is_empty
SELECT NOT (EXISTS (SELECT FROM dispatch_errors) OR EXISTS (SELECT FROM leads)
            OR EXISTS (SELECT FROM users) OR EXISTS (SELECT FROM import_jobs)
            OR EXISTS (SELECT FROM upkeep.orders));

-- name: follow_port
UPDATE dispatch_errors SET webhook_url = %(base)s || substring(webhook_url FROM '/hooks/.*')
WHERE resolved_at IS NULL AND target_workflow LIKE 'demo\_%%'
  AND NOT starts_with(webhook_url, %(base)s || '/');

-- name: dispatches
WITH planned AS (
    SELECT gen_random_uuid() AS event_id, kind, n, attempts,
           -- Most are due now. The others keep the sensor busy for the next half hour.
           now() + greatest(n - due_now, 0) * interval '2 minutes' AS due
    FROM (VALUES ('healthy', 40, 25, 1), ('flaky', 12, 12, 1), ('dead', 3, 3, 2))
             AS target (kind, how_many, due_now, attempts),
         generate_series(1, how_many) AS n
), announced AS (
    INSERT INTO events (id, event_type, project_id, payload)
    SELECT event_id, 'invoice.created', gen_random_uuid(), jsonb_build_object('invoice', 1000 + n)
    FROM planned
)
INSERT INTO dispatch_errors (event_id, event_type, target_workflow, webhook_url, error_message,
                             http_status, attempt_count, next_retry_at, last_attempt_at, created_at)
SELECT event_id, 'invoice.created', 'demo_' || kind, %(base)s || '/hooks/' || kind, 'HTTP 503',
       503, attempts, due, now() - interval '2 hours', now() - interval '2 hours'
FROM planned;

-- name: users
INSERT INTO users (email, first_name, last_name)
SELECT 'partner' || n || '@example.com', 'Partner', n::text FROM generate_series(1, 3) AS n;

-- name: leads
-- Days from now. What is due has been so for a few hours, which the checks still allow.
INSERT INTO leads (company_name, city, business_type, source_campaign, assigned_to, stage, email,
                   phone, contact_person, notes, registered_at, last_activity_at, progress_deadline,
                   progress_warning_sent_at, protection_until, protection_expired, clock_stopped_at)
SELECT format('Sample %%s (%%s)', n, life), (ARRAY['Berlin', 'Hamburg', 'Köln'])[n], 'restaurant',
       'demo', (SELECT min(id) FROM users) + n - 1, stage,
       format('%%s.%%s@example.org', replace(life, ' ', '-'), n), '+49 30 23125 00' || n,
       'Sample contact ' || n, 'Sample note',
       now() + (protection - 180) * day, now() + (deadline - 60) * day, now() + deadline * day,
       now() + warned * day, now() + protection * day, expired, now() + stopped * day
FROM (VALUES ('fresh', 1, 55, NULL, 175, false, NULL),
             ('due for a warning', 1, 6.8, NULL, 120, false, NULL),
             ('warned', 1, 3, -4, 110, false, NULL),
             ('due to expire', 1, -0.2, -7, 100, false, NULL),
             ('expired', 1, -30, -37, -10, true, NULL),
             ('due for pseudonymization', 1, -170, -177, -60.2, true, NULL),
             ('still being worked', 1, 30, NULL, -70, false, NULL),
             ('clock stopped', 1, -90, NULL, -80, false, -100),
             ('converted', 2, -200, NULL, -100, false, NULL)
     ) AS lead (life, stage, deadline, warned, protection, expired, stopped),
     generate_series(1, 3) AS n, (SELECT interval '24 hours' AS day) unit;

-- name: imports
INSERT INTO import_jobs (status, created_at, ttl_expires_at, archived_at)
SELECT status, now() + created * day, now() + (created + 7) * day, now() + archived * day
FROM (VALUES ('PENDING', 0, NULL), ('PROCESSING', 0, NULL), ('FAILED', -2, NULL),
             ('COMPLETED', -1, NULL), ('COMPLETED', -7.2, NULL),
             ('ARCHIVED', -40, -33), ('ARCHIVED', -97.2, -90.2)) AS import (status, created, archived),
     generate_series(1, 2), (SELECT interval '24 hours' AS day) unit;

-- name: orders
INSERT INTO upkeep.orders (order_id, status, content, retry_count, workflow_id, failure_status,
                           failure_reason, failed_at)
SELECT 'ORD-' || n, 'failed',
       jsonb_build_object('customerId', 'CUST-' || n, 'priority', 'standard', 'isMultiItem', false,
                          'promisedDeliveryAt', now() + interval '2 days',
                          'items', jsonb_build_array(jsonb_build_object('sku', sku, 'quantity', 1))),
       retries, 'order-fulfillment-ORD-' || n, status, 'sample failure', now() - interval '2 hours'
FROM (VALUES (1, 'SKU-1', 0, 'pick_timeout'), (2, 'SKU-2', 0, 'pick_timeout'),
             (3, 'SKU-3', 2, 'wave_timeout'), (4, 'DISCONTINUED', 4, 'out_of_stock'),
             (5, 'DISCONTINUED', 5, 'out_of_stock')) AS failed (n, sku, retries, status);
