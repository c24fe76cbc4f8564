"""The report and terminal summaries of audits on text."""
