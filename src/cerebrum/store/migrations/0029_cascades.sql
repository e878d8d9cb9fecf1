-- Reports count how far cascades went, without reading any other event.
CREATE INDEX cascade_steps ON events (ts) WHERE type = 'cascade_step';
