"""The self-contained HTML report: its data, its charts and the files of its page."""
