"""One self-contained HTML page that answers: can I use this model, and what should I fix?"""

from msnet.report.page import write_report

__all__ = ["write_report"]
