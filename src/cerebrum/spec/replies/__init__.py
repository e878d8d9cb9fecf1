"""Reading JSON, verdicts and scores from a model's reply."""
