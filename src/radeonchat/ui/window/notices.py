"""Which findings the window shows, what their buttons do, and when each goes away."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from radeonchat.base.findings import Action, Finding
from radeonchat.chat import ChatSession
from radeonchat.ui.background import on_gui_thread
from radeonchat.ui.dialogs.opener import Dialogs
from radeonchat.ui.window.frame import Frame

if TYPE_CHECKING:
    from radeonchat.runtime import State

_ABOUT_THE_MODEL = ("open_models", "pick_template", "refit", "grow_context")
_ABOUT_ITS_LOADING = ("refit", "retest", "open_engines")


class Notices:
    def __init__(self, frame: Frame, dialogs: Dialogs, session: ChatSession) -> None:
        self._bridge, self._session, self._banners = frame.bridge, session, frame.view.banners
        self._state: State | None = None
        self._unsaved = dialogs.unsaved_settings
        self._not_saved: Finding | None = None
        models = frame.bridge.app.models
        self.fixes: dict[Action, Callable[[], object]] = {
            "retry": models.reload,
            "refit": models.refit,
            "retest": lambda: frame.bridge.runtime.retest(),
            "grow_context": lambda: models.grow_context(frame.view.composer.tokens_needed),
            "pick_template": dialogs.show_templates,
            "pick_vision_model": lambda: frame.pick_model("vision"),
            "enable_game_mode": models.enable_game_mode,
            "continue_tools": session.retry,
            "find_fastest": dialogs.show_race,
            "open_engines": dialogs.show_engines,
            "open_doctor": dialogs.show_doctor,
            "open_models": dialogs.show_models,
            "open_tools": dialogs.show_tools,
        }
        self._banners.action_clicked.connect(self._apply_fix)
        frame.view.composer.action_clicked.connect(lambda action: self.fixes[action]())
        self._banners.dismissed.connect(self._dismiss)

    def follow_settings(self) -> None:
        """Shows what was wrong with their file, and each failure to save them while it lasts."""
        settings, history = self._bridge.app.settings, self._session.history

        def on_problem(problem: Finding) -> None:
            was_repaired = problem.cause == "settings_damaged"
            (history.report if was_repaired else self._unsaved.note)(problem)

        def on_saving(problem: Finding | None) -> None:
            before, self._not_saved = self._not_saved, problem
            if before:
                history.dismiss(before)
            if problem:
                history.report(problem)

        self._unsaved.changed.connect(on_saving)
        settings.on_problem = on_gui_thread(self._banners, on_problem)
        if settings.problem:
            history.report(settings.problem)

    def refresh(self) -> None:
        findings = (*self._bridge.state.findings, *self._session.findings)
        wants_growth = any(finding.action == "grow_context" for finding in findings)
        can_grow = not wants_growth or self._bridge.runtime.grown_options()
        impossible: set[Action] = set() if can_grow else {"grow_context"}
        self._banners.show_findings(findings, impossible)

    def show_state(self, state: State) -> None:
        done, self._state = _fixes_between(self._state or state, state), state
        for finding in self._session.findings:
            if finding.action in done:
                self._session.clear_notice(finding)
        self.refresh()

    def _apply_fix(self, finding: Finding) -> None:
        repeats_the_turn = finding.action == "retry" and finding in self._session.findings
        self._session.clear_notice(finding)
        if repeats_the_turn:
            self._session.retry()
        elif finding.action:
            self.fixes[finding.action]()

    def _dismiss(self, finding: Finding) -> None:
        for other in self._bridge.state.findings:
            if other.title == finding.title:
                self._bridge.runtime.dismiss(other)
        self._session.dismiss(finding)


def _fixes_between(before: State, after: State) -> list[str]:
    """Those that the user has just carried out in another way than by a banner's button."""
    done: list[str] = []
    if after.selected and before.selected != after.selected:
        done += _ABOUT_THE_MODEL
    if after.loaded and not before.loaded:
        done += _ABOUT_ITS_LOADING
    if before.options.context != after.options.context:
        done.append("grow_context")
    return done
