CREATE INDEX calls_by_time ON calls (sent_at);
