"""A chat's tool calls as the app has them: the open question, and what is running."""

from termchat.runtime.events import ApprovalAnswer, ApprovalWanted
from termchat.runtime.session import Session
from termchat.runtime.turn import TurnState
from termchat.ui.state.updates import ToolStatus


class ChatTools:
    """A question waits in its turn, so it is still there when the user comes back to the chat."""

    def __init__(self, session: Session) -> None:
        self._session = session

    @property
    def approval(self) -> ApprovalWanted | None:
        questions = (turn.tools.runner.approval for turn in self._session.turns if turn.tools)
        return next(filter(None, questions), None)

    @property
    def status(self) -> ToolStatus:
        sources = (name.partition(".")[0] for name in self._session.settings.tools)
        return ToolStatus(tuple(dict.fromkeys(sources)), self._activity, self.approval)

    def answer(self, question: ApprovalWanted, answer: ApprovalAnswer) -> None:
        for turn in self._session.turns:
            turn.answer(question, answer)

    @property
    def _activity(self) -> str:
        for turn in self._session.turns:
            if turn.tools and turn.tools.runner.running:
                return f"running {turn.tools.runner.running.name}"
            if turn.tools and turn.state is TurnState.CONNECTING and turn.tools.starting:
                return f"starting {', '.join(turn.tools.starting)}"
        return ""
