"""The actions on the screen itself."""

from termchat.core.errors import TermchatError
from termchat.core.text import did_you_mean
from termchat.ui.actions import Action
from termchat.ui.handlers.base import Handlers


class NavigationHandlers(Handlers):
    def stop(self) -> None:
        if self.chat.turn or self.chat.comparer.comparison:
            self.state.stop()
        elif not (
            self.screen.close_panel() or self.chat.composer.cancel_edit() or self.state.stop()
        ):
            self.screen.transcript.follow()

    def copy_selection(self) -> None:
        screen = self.screen
        written = screen.composer.pastes.unfolded(screen.composer.selected_text)
        if text := screen.get_selected_text() or written:
            self.copy_text(text, "the selection")
            screen.clear_selection()
        elif self.state.stop():
            pass
        elif screen.focused is screen.composer and self.chat.composer.draft.parts:
            screen.perform(Action.CLEAR_DRAFT)
        else:
            screen.notify(f"To quit: {screen.keymap.label(Action.QUIT)}", timeout=2)

    def cursor(self) -> None:
        if self.chat.comparer.comparison:
            self.screen.set_focus(self.screen.comparison)
        elif self.chat.conversation.messages:
            self.screen.set_focus(self.screen.transcript)

    def page_up(self) -> None:
        self.screen.transcript.scroll_pages(-1)

    def page_down(self) -> None:
        self.screen.transcript.scroll_pages(1)

    def theme(self, name: str = "") -> None:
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

    def palette(self) -> None:
        from termchat.ui.dialogs.prompts import Menu
        from termchat.ui.palette import palette_entries

        screen = self.screen
        entries = palette_entries(
            screen.keymap,
            self.chat.settings.values.sampling,
            answered=bool(self.chat.conversation.messages),
            on_message=screen.focused is screen.transcript,
        )

        def chosen(index: int) -> None:
            if isinstance(target := entries[index].target, Action):
                screen.perform(target)
            else:
                screen.call_next(screen.show_sampling, target)

        rows, keywords = [(e.title, e.remark) for e in entries], [e.keywords for e in entries]
        self.ask(Menu("Commands", rows, keywords=keywords), chosen)

    def help(self) -> None:
        from termchat.ui.dialogs.help import Help

        self.screen.app.push_screen(Help(self.screen.keymap))
