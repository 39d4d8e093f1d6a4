"""One self-contained HTML page that compares vectors before and after a change."""

from wordgraft.report.page import write_report

__all__ = ["write_report"]
