-- One message for each opening of a gate. A reset opens the same gate again, at a later time.
CREATE TABLE slack_messages (
    -- What the message's buttons carry.
    ticket    uuid PRIMARY KEY DEFAULT gen_random_uuid(),
    job_id    text NOT NULL REFERENCES jobs ON DELETE CASCADE,
    gate_id   text NOT NULL,
    opened_at timestamptz NOT NULL,
    -- Where Slack put it. Null until it is posted.
    channel   text,
    ts        text,
    -- Nothing is left to tell Slack.
    done      boolean NOT NULL DEFAULT false,
    -- The end of a process's lease, or of the pause after a failure.
    due_at    timestamptz NOT NULL DEFAULT now(),
    failures  integer NOT NULL DEFAULT 0,
    UNIQUE (job_id, gate_id, opened_at)
);
CREATE INDEX slack_messages_due ON slack_messages (due_at) WHERE NOT done;
