"""What the frugal policies share: an index and planner, the reports, and a protocol."""
