"""report.html: one file, with no script, that says how a run went and how to repeat it."""
