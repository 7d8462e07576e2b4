-- Until 0.2, the notes of a cancellation were written for the customer.
UPDATE upkeep.dead_letters
SET pending_decision = pending_decision || jsonb_build_object('customer_reason', pending_decision -> 'notes')
WHERE pending_decision ->> 'customer_reason' IS NULL AND pending_decision ? 'notes';
