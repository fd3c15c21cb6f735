"""Repeating what was clicked: as a script, a command or a settings file, or on a whole folder."""

from collections.abc import Callable

from magicgui import widgets as mg
from qtpy.QtWidgets import QApplication

from ...core.errors import LapepiError
from ...io.targets import check_not_source
from ...pipeline import Job, Outcome, run_batch
from ...pipeline.recordings import recordings_in
from ..links import Origin
from .page import Page
from .parts import Group, ask_for_folder, ask_where_to_save, fold
from .worker import Task


class RepeatFold:
    """The buttons that take a page's job elsewhere. `origin` gives that job, with or without the crop."""

    def __init__(self, page: Page, origin: Callable[[bool], Origin]) -> None:
        self._page = page
        self._origin_of = origin
        self.cropped = mg.CheckBox(text="Only the crop", tooltip="Repeat the job on the crop, and not on the whole")
        self.copy_python = page.action("Python", "Copy this job as a Python script", lambda: self._copy(Job.as_python))
        self.copy_command = page.action("Command", "Copy this job as a command", lambda: self._copy(Job.as_command))
        self.save = page.action("Settings…", "Save this job as a settings file for 'lapepi batch'", self._save)
        self.batch = page.action("Run on a folder…", "Do this job on every recording in a folder", self._batch)
        self.failures = mg.TextEdit(tooltip="The recordings that failed, and why")
        self.failures.read_only = True
        self.failures.max_height = 110
        self._contents = Group(
            self.cropped, Group(self.copy_python, self.copy_command, self.save, row=True), self.batch, self.failures
        )
        self.native = fold("Repeat this job", "As a script, as a command, or on a folder", self._contents)
        self.failures.visible = False
        page.worker.reported.connect(self._list_failures)

    def _origin(self) -> Origin:
        return self._origin_of(self.cropped.value)

    def _copy(self, spell: Callable[[Job, str], str]) -> None:
        origin = self._origin()
        if origin.source is None:
            raise LapepiError("This layer does not come straight from a file: save it under Save, and open that file.")
        clipboard = QApplication.clipboard()
        assert clipboard is not None
        clipboard.setText(spell(origin.job, origin.source))
        self._page.say("Copied to the clipboard.")

    def _save(self) -> None:
        job = self._origin().job
        if path := ask_where_to_save(self._page, "settings", (".json",)):
            check_not_source(path, (*self._page.sources(), *job.files()))
            job.save(path)
            self._page.say(f"Wrote {path}. Use it with: lapepi batch --settings")

    def _batch(self) -> None:
        job = self._origin().job
        folder = ask_for_folder(self._page, "The folder with the recordings")
        target = folder and ask_for_folder(self._page, "The folder for the results")
        if not (folder and target):
            return
        self.failures.value = ""
        self.failures.visible = False

        def work(task: Task) -> str:
            outcomes = run_batch(recordings_in(folder, job), target, job, progress=task.progress, report=task.news.put)
            failed = sum(outcome.error is not None for outcome in outcomes)
            skipped = sum(outcome.skipped for outcome in outcomes)
            counts = f"{len(outcomes) - failed - skipped} done, {skipped} already done, {failed} failed"
            return f"{counts}. The results are in {target}."

        self._page.run(work, self._page.say, needs_layer=False)

    def _list_failures(self, news: list) -> None:
        for outcome in news:
            if isinstance(outcome, Outcome) and outcome.error:
                self.failures.value += f"{outcome.source.name}: {outcome.error}\n\n"
                self.failures.visible = True
