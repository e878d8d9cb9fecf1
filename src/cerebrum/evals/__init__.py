"""The replay gate: records jobs as fixtures, replays them and reports regressions."""
