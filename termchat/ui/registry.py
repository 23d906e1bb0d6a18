"""Gathers the actions of every feature, in the order in which they are listed and completed."""

from termchat.ui.attachments.actions import AttachmentActions, DocumentActions
from termchat.ui.chat.actions.messages import MessageActions
from termchat.ui.chat.actions.navigation import NavigationActions
from termchat.ui.chat.actions.summary import SummaryActions
from termchat.ui.compare.actions import CompareActions
from termchat.ui.composer.actions import ComposerActions
from termchat.ui.history.actions import HistoryActions
from termchat.ui.models.actions import ModelActions
from termchat.ui.settings.actions import SettingsActions
from termchat.ui.tools.actions import ToolActions

GROUPS = {
    method.action: group
    for group in (
        *(ComposerActions, AttachmentActions, ModelActions, CompareActions, SettingsActions),
        *(ToolActions, HistoryActions, NavigationActions, MessageActions, DocumentActions),
        SummaryActions,
    )
    for method in vars(group).values()
    if hasattr(method, "action")
}
ACTIONS = {action.id: action for action in GROUPS}
