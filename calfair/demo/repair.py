"""Answer the demo's first page as a model's owner would: train a candidate, compare it, ship it."""

import shutil
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

from calfair import words
from calfair.config import Monitor
from calfair.monitor.operations.compare import compare
from calfair.monitor.period.advance import Progress
from calfair.monitor.release import current_model
from calfair.report.compare import render_comparison, verdict
from calfair.results.incidents import Incident
from calfair.results.run import Run
from calfair.study.train import train


@dataclass
class Repair:
    folder: Path
    progress: Progress
    steps: list[str] = field(default_factory=list)

    def __call__(self, monitor: Monitor, run: Run) -> bool:
        """Leave out the feature that the page names, and ship that unless it is no help.

        Says whether there was such a page.
        """
        live = current_model(monitor)
        named = [each for each in run.incidents if each.causes and each.causes[0].kind == "feature"]
        pages = [each for each in named if each.severity == "page"]
        if not (pages and live and monitor.model):
            return False
        shutil.copyfile(self.folder / "state/reports/latest.html", self.folder / "first-page.html")
        page, feature = pages[0], pages[0].causes[0].column or ""
        self.steps += [
            f"Page, as of {words.day(run.as_of)}. {page.summary}",
            f"Cause. {page.causes[0].summary}",
        ]
        self.progress(f"Training a candidate without {feature}", 0, None)
        with TemporaryDirectory() as out:
            candidate = train(monitor, until=live.trained_through, out=out, without=[feature]).model
            self.progress("Comparing it with the live model", 0, None)
            result = compare(monitor, out)
        (self.folder / "comparison.html").write_text(render_comparison(result), encoding="utf-8")
        summary = verdict(result)
        self.steps.append(
            f"Compared a model without {feature}. {summary.sentence} {summary.detail}"
        )
        if not result.outlooks("opens", "stays"):
            candidate.save(monitor.model.path)
            self.steps[-1] += f" It was shipped on {words.day(run.as_of)}."
        return True

    def told(self, incidents: list[Incident]) -> list[str]:
        """The steps, and what the monitor made of the release."""
        return self.steps + [
            f"Verdict. {each.verification.summary}" for each in incidents if each.verification
        ]
