"""The actions on the screen itself."""

from termchat.core.errors import TermchatError
from termchat.core.text import did_you_mean
from termchat.ui.actions import ACTIONS
from termchat.ui.handlers.base import Handlers


class View(Handlers):
    def do_stop(self) -> None:
        if self.dialogue.exchange.reply:
            self.chat.stop()
        elif not (
            self.screen.close_panel() or self.dialogue.drafting.cancel_edit() or self.chat.stop()
        ):
            self.screen.transcript.follow()

    def do_copy_selection(self) -> None:
        screen = self.screen
        if text := screen.get_selected_text() or screen.composer.selected_text:
            self.copy(text, "the selection")
            screen.clear_selection()
        elif not self.chat.stop():
            screen.notify(f"To quit: {screen.keymap.label('quit')}", timeout=2)

    def do_cursor(self) -> None:
        if self.dialogue.conversation.messages:
            self.screen.set_focus(self.screen.transcript)

    def do_page_up(self) -> None:
        self.screen.transcript.scroll_pages(-1)

    def do_page_down(self) -> None:
        self.screen.transcript.scroll_pages(1)

    def do_theme(self, name: str = "") -> None:
        from termchat.ui.dialogs.prompts import Menu

        themes, name = self.screen.themes, name.lower()
        names, before = list(themes.palettes), themes.palette.name
        if name and name not in names:
            raise TermchatError("config", f"There is no theme {name}." + did_you_mean(name, names))
        if name:
            themes.keep(name)
            return
        entries = [(name, "dark" if themes.palettes[name].dark else "light") for name in names]
        menu = Menu("Themes", entries, names.index(before), lambda index: themes.show(names[index]))
        self.screen.app.push_screen(
            menu, lambda index: themes.show(before) if index is None else themes.keep(names[index])
        )

    def do_palette(self) -> None:
        from termchat.ui.dialogs.prompts import Menu

        actions = [action for action in ACTIONS.values() if action.id != "palette"]
        keymap, on_message = self.screen.keymap, self.screen.focused is self.screen.transcript
        entries = [
            (a.title, a.slash if a.scope == "message" and not on_message else keymap.label(a.id))
            for a in actions
        ]
        self.ask(Menu("Commands", entries), lambda index: self.screen.perform(actions[index]))

    def do_help(self) -> None:
        from termchat.ui.dialogs.help import Help

        self.screen.app.push_screen(Help(self.screen.keymap))
