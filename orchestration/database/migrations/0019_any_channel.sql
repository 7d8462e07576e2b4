-- The settings say which channels there are.
ALTER TABLE upkeep.outbox DROP CONSTRAINT outbox_channel_check;
