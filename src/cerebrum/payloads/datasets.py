"""A data set that is made from past jobs."""

from pydantic import BaseModel

from cerebrum.payloads.experiments import DataRow


class ApprovedJobs(BaseModel):
    """The examples that people's decisions at gates give."""

    rows: list[DataRow] = []
    """Newest first. Their `files` are ids."""
    job_ids: list[str] = []
    """The job that each row came from."""
    left_out: dict[str, int] = {}
    """How many jobs gave no row, for each reason."""
    notes: list[str] = []
    """What the scenario needs before its output can be compared with `expected`."""
    next_cursor: str | None = None
    """Over HTTP, where the next page starts."""

    def add(self, page: "ApprovedJobs") -> None:
        self.rows += page.rows
        self.job_ids += page.job_ids
        for reason, count in page.left_out.items():
            self.left_out[reason] = self.left_out.get(reason, 0) + count
        self.notes = list(dict.fromkeys(self.notes + page.notes))
        self.next_cursor = page.next_cursor
